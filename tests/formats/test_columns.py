"""A column that the mapping names and no event has."""

import pytest
from typer.testing import CliRunner

from clickloop.cli.main import app
from clickloop.errors import BadInput
from tests.formats.samples import FILES, NATIVE, lines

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
def test_a_misspelt_flag_is_refused_and_a_right_one_is_not(
    saved, dry_run, sample, flag, field, name
):
    arguments = saved(FILES[sample]), "--format", sample.split(".")[0], flag
    assert "misspelt" not in dry_run(*arguments, field + name)
    with pytest.raises(BadInput, match=f"no event with '{name}x'"):
        dry_run(*arguments, f"{field}{name}x")


def test_a_misspelt_user_does_not_make_each_labelled_row_its_own_user(saved, dry_run):
    with pytest.raises(BadInput, match="'visitr', the column for `user`"):
        dry_run(saved("visitor,item,clicked\nu,a,1\n"), "--format", "csv", "--user", "visitr")


def test_a_column_may_first_come_at_the_end_of_the_file(saved, dry_run):
    path = saved(lines([NATIVE[1]] * 500 + [NATIVE[0] | {"place": "top"}]))
    assert "top 2" in dry_run(path, "--column", "slot=place")


def test_nothing_is_published_under_a_misspelt_flag_but_settings_only_get_a_note(saved, tmp_path):
    def replay(*flags):
        command = ["replay", saved(FILES["native.jsonl"]), "--data", tmp_path / "data", *flags]
        return CliRunner().invoke(app, [*map(str, command)], catch_exceptions=False).output

    with pytest.raises(BadInput, match="'place'"):
        replay("--column", "slot=place")
    assert not (tmp_path / "data").exists()
    report = replay("--config", saved('[mapping]\ncolumns = { slot = "place" }'))
    assert report.startswith("3 events accepted")
    assert "no event with 'place'" in report
