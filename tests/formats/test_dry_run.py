"""`replay --dry-run`, and the flags of the mapping."""

import re
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from clickloop.cli.main import app
from clickloop.errors import BadInput
from clickloop.producers import survey
from clickloop.producers.user_sample import UserSample
from tests.formats.samples import FILES, SEGMENT, lines, track
from tests.support.events import click, impression


def test_the_report_has_the_figures_and_nothing_is_published(dry_run, saved, tmp_path):
    redrawn = track("Product List Viewed", "2024-02-13T10:00:04Z", list_id="hats", sku="007")
    stray = track("Product Clicked", product_id="unseen")
    path = saved(lines([*SEGMENT, redrawn, stray, stray]) + "{")
    report = dry_run(path, "--format", "segment", "--data", tmp_path / "data")
    assert report.splitlines() == [
        "6 events accepted, 1 ignored, 1 rejected (a dry run: nothing is published)",
        "  1 from line 8: Input data was truncated",
        "Ignored     page 1",
        "Events      2 impressions, 3 clicks, 1 orders",
        "Users       1",
        "Items       3",
        "Slots       1, by items shown: hats 3",
        "Time span   2024-02-13 10:00:00 UTC to 2024-02-13 10:05:00 UTC",
        "Click rate  50.00%, 1 of 2 items shown",
        "Repeated    33.33%, 1 of 3 items shown, which are merged",
        "Duplicates  1 events, which count once",
        "Unmatched   50.00%, 1 of 2 clicks: no_impression 1",
        "Unmatched   0.00%, 0 of 1 orders",
    ]
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("records", "change"),
    [
        ([click("a")], "no impressions"),
        ([impression("a")], "no clicks or orders"),
        ([impression("a"), click("a", user="account")], "--user"),
        ([impression("a"), click("a", slot="other")], "--list-slot"),
        ([impression("a"), click("a", at=3_600)], "--time-zone"),
        ([impression("a", ts=None), click("a", ts=None)], "--column ts=NAME"),
        ([impression("a", slot=str(n)) for n in range(201)], "limits.slots"),
        ([impression("a", at=n) for n in range(5_001)], "more events than `limits`"),
    ],
)
def test_a_likely_mistake_comes_with_what_to_change(dry_run, saved, records, change):
    assert change in dry_run(saved(lines(records)))


@pytest.mark.parametrize("name", [name for name in FILES if not name.startswith(("native", "csv"))])
def test_another_format_is_recognised(dry_run, saved, name):
    right = name.split(".")[0]
    for wrong in {"native", "csv", "segment"} - {right}:
        with pytest.raises(BadInput, match=f"give --format {right}"):
            dry_run(saved(FILES[name]), "--format", wrong)


def test_a_large_file_is_attributed_on_a_stated_sample_of_whole_users(dry_run, saved, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_BYTES", 100_000)
    shown = [impression("a b", user=str(n)) for n in range(3_000)]
    report = dry_run(saved(lines(shown + [click("a", user=str(n)) for n in range(3_000)])))
    assert "3,000 impressions, 3,000 clicks" in report
    assert "sample of one user in 8:\nClick rate  50.00%" in report
    users = re.search(r"Users +about ([\d,]+)", report)[1]
    assert int(users.replace(",", "")) == pytest.approx(3_000, rel=0.15)


def test_flags_add_to_the_settings_and_override_them(dry_run, saved):
    config = saved('[mapping]\nslot = "a"\nevents = {Seen = "impression"}\ncolumns.item = "tile"')
    path = saved(lines([track("Seen", tile="x"), track("Tap=1", tile="x")]))
    given = path, "--format", "segment", "--config", config
    assert "Records named 'Tap=1' were ignored" in dry_run(*given)
    report = dry_run(*given, "--event", "Tap=1=click", "--slot", "b")
    assert "shown: b 1" in report
    assert "Click rate  100.00%" in report


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--event=Seen", "NAME=TYPE"),
        ("--column=colour=c", "with a field of"),
        ("--date-order=ymd", "--date-order"),
        ("--time-zone=Mars", "no time zone"),
        ("--encoding=hex", "no text encoding"),
        ("--separator=ab", "--separator"),
        ("--repeat-seconds=-1", "--repeat-seconds"),
    ],
)
def test_a_wrong_flag_is_named(dry_run, saved, flag, cause):
    with pytest.raises(BadInput, match=cause):
        dry_run(saved(FILES["csv.csv"]), flag)


def test_a_file_in_another_format_is_refused_before_the_part_that_fits_is_published(
    saved, tmp_path
):
    data = tmp_path / "data"
    done = CliRunner().invoke(
        app, ["replay", str(saved(FILES["metarank.jsonl"])), f"--data={data}"]
    )
    assert "give --format metarank" in str(done.exception)
    assert not data.exists()


def test_a_sample_keeps_whole_users_in_the_order_of_the_file(read):
    found = read(lines(impression("a", user=str(n % 100)) for n in range(1_000))).found
    sample = UserSample(size=30_000, user_events=1_000)
    drawn = [each.event for each in sample.drawn_from(found)]
    assert 10 < len(sample.users) < 40
    assert drawn == [each.event for each in found if each.event.user in sample.users]


def test_each_example_in_the_docs_shows_its_item(dry_run, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/clickstream.md").read_text()
    examples = re.findall(r"^((?:echo|printf) .*)\nclickloop replay (.*)", page, re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    for writing, arguments in examples:
        subprocess.run(writing, shell=True, check=True)
        assert "by items shown: hats 1" in dry_run(*arguments.split()), arguments
    assert len(examples) == 7
