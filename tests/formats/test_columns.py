"""A column that the mapping names and no event has."""

import pytest
from typer.testing import CliRunner

from clickloop.cli.main import app
from clickloop.errors import BadInput
from tests.formats.samples import FILES, NATIVE, lines

CLICK = {"type": "track", "event": "Product Clicked", "anonymousId": "u", "id": "message"}

# A sample, a flag, and a name that the sample has.
PRESENT = [
    ("native.jsonl", "--column", "slot=", "Slot"),
    ("native.jsonl", "--column", "ts=", "ts"),
    ("csv.csv", "--category-field", "", "slot"),
    ("metarank.jsonl", "--column", "decision=", "ranking"),
    ("segment.jsonl", "--column", "slot=", "properties.list_id"),
    ("segment.jsonl", "--column", "item=", "product_id"),
    ("segment.jsonl", "--column", "value=", "total"),
    ("ga4.jsonl", "--category-field", "", "item_category"),
    ("snowplow.tsv", "--column", "ts=", "derived_tstamp"),
    ("ubi.jsonl", "--column", "position=", "position.ordinal"),
]


@pytest.mark.parametrize(("sample", "flag", "field", "name"), PRESENT)
def test_a_misspelt_flag_is_told_and_a_right_one_is_not(saved, dry_run, sample, flag, field, name):
    arguments = saved(FILES[sample]), "--format", sample.split(".")[0], flag
    assert "misspelt" not in dry_run(*arguments, field + name)
    assert f"was read from '{name}x'" in dry_run(*arguments, f"{field}{name}x")


def test_a_misspelt_user_does_not_make_each_labelled_row_its_own_user(saved, dry_run):
    with pytest.raises(BadInput, match="no column 'visitr' for --user"):
        dry_run(saved("visitor,item,clicked\nu,a,1\n"), "--format", "csv", "--user", "visitr")


def test_a_column_may_first_come_at_the_end_of_the_file(saved, dry_run):
    path = saved(lines([NATIVE[1]] * 500 + [NATIVE[0] | {"place": "top"}]))
    assert "top 2" in dry_run(path, "--column", "slot=place")


def test_a_day_without_orders_is_published_with_a_note(saved, tmp_path):
    path = saved(lines([CLICK | {"properties": {"product_id": "a"}}]))
    flags = "--format", "segment", "--column", "value=properties.revenue", "--data", tmp_path / "d"
    command = [*map(str, ("replay", path, *flags))]
    report = CliRunner().invoke(app, command, catch_exceptions=False).output
    assert report.startswith("1 events accepted")
    assert "No `value` was read from 'properties.revenue'" in report


def test_a_file_is_published_once_its_misspelt_user_is_mended(saved, tmp_path):
    path = saved("visitor,item,clicked\nu,a,1\n")
    command = [*map(str, ("replay", path, "--format", "csv", "--data", tmp_path / "d", "--user"))]
    assert isinstance(CliRunner().invoke(app, [*command, "visitr"]).exception, BadInput)
    assert CliRunner().invoke(app, [*command, "visitor"]).output.startswith("2 events accepted")


@pytest.mark.parametrize("page", [{"Place": None}, {"place": ""}, '[{"place": null}]'])
def test_a_path_is_met_when_its_key_is_there(read, page):
    log = lines([CLICK | {"properties": {"product_id": "a", "page": page}}])
    assert read(log, "segment", columns={"slot": "properties.page.place"}).file.unmet() == {}
    misspelt = {"slot": "properties.page.plase"}
    assert read(log, "segment", columns=misspelt).file.unmet() == misspelt


@pytest.mark.parametrize(
    ("columns", "own", "items"),
    [
        ({"item": "properties.sku"}, {"sku": "s"}, ["s"]),
        ({"item": "sku"}, {"sku": "s"}, ["s"]),
        ({"item": "id"}, {"id": "s"}, ["s"]),
        ({"items": "properties.tiles"}, {"tiles": ["s"], "products": ["b"]}, ["s"]),
    ],
)
def test_a_mapped_name_wins_and_the_usual_one_serves_other_events(read, columns, own, items):
    log = lines([CLICK | {"properties": {"product_id": "a"} | each} for each in (own, {})])
    got = read(log, "segment", columns=columns)
    assert ([event.items for event in got.events], got.file.unmet()) == ([items, ["a"]], {})
