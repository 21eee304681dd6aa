"""A row of totals is left out only when it cannot be data."""

import json

import pytest
from typer.testing import CliRunner

from clickloop.cli.main import app
from clickloop.mapping import Mapping
from clickloop.producers.item_file import read_items

LEFT_OUT, KEPT = "is left out as a row of totals", "is read as data"


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)])


def test_a_slot_named_total_keeps_its_rows_in_their_order(read):
    got = read("slot,user,item,clicked\nTotal,1,10,0\nTotal,2,10,0\nhome,3,10,0\nTotal,4,11,0\n")
    assert [event.user for event in got.events] == ["1", "2", "3", "4"]
    assert [event.slot for event in got.events] == ["Total", "Total", "home", "Total"]


def test_a_last_row_with_dates_that_the_file_settles_is_data(read):
    got = read("item,clicked,date\na,0,13.02.2024\nTotal,0,01.02.2024\n")
    assert [event.items for event in got.events] == [["a"], ["Total"]]


def test_a_bad_row_above_the_last_is_a_reject_with_its_own_reason(read):
    got = read("item,clicked\nTotal,2\na,0\n")
    assert got.reasons == [(2, "`clicked` is not 1, 0, true, false, yes or no: '2'")]


@pytest.mark.parametrize(
    ("rows", "items", "fate"),
    [
        ("a,,0.1\nb,,0.2\nTotal,,0.3\n,,\n", ["a", "b"], LEFT_OUT),
        ("a,,3\nb,,4\n,Grand Total,9\n", ["a", "b"], LEFT_OUT),
        ("a,,3\nb,,4\nSumme,,1 234 €\n", ["a", "b"], LEFT_OUT),
        ("a,,3\nb,,4\nTotal,,8\n", ["a", "b", "Total"], KEPT),
        ("a,,3\nb,,4\nTotal,5,7\n", ["a", "b", "Total"], KEPT),
        ("a,,3\nb,,\nTotal,,3\n", ["a", "b", "Total"], KEPT),
        ("a,,3\nb,,4\nTotal,,\n", ["a", "b", "Total"], KEPT),
        ("a,,3\nb,,4\nTotal,fuel,7\n", ["a", "b", "Total"], None),
        ("a,,3\nb,,4\nTotal,,7\nc,,1\n", ["a", "b", "Total", "c"], None),
    ],
)
def test_an_item_file_loses_only_what_is_surely_totals(saved, rows, items, fate):
    path, notes = saved(f"item,category,value\n{rows}"), []
    assert [edit.item for edit in read_items(path, Mapping(), notes.append)] == items
    told = [note.startswith(f"Line 4 of {path} {fate}") for note in notes]
    assert told == ([True] if fate else [])


def test_estimate_counts_an_item_named_total_and_not_the_totals(saved):
    path = saved("item,reward,propensity\nTotal,1,0.5\nShell,0,0.5\nTotal,1,0.5\nTotal,2,1.5\n")
    result = run("estimate", path, "--json")
    figures = json.loads(result.stdout)
    assert (figures["impressions"], figures["logged"]["value"]) == (3, pytest.approx(2 / 3))
    assert result.stderr == f"Line 5 of {path} {LEFT_OUT}.\n"


@pytest.mark.parametrize("command", ["replay", "replay --dry-run", "evaluate", "items load"])
def test_each_command_gives_the_line_that_it_leaves_out(saved, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    path = saved("item,clicked\na,1\nb,1\nTotal,2\n")
    assert f"Line 4 of {path} {LEFT_OUT}." in run(*command.split(), path).output
