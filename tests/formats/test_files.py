"""Files as people really save them."""

import gzip
import json
import tracemalloc
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from clickloop.errors import BadInput
from clickloop.mapping import Mapping
from clickloop.producers.formats import Translator
from clickloop.producers.log_file import LogFile
from tests.formats.samples import CSV, FILES, NATIVE, SECONDS, SHOWN, STORY

HEADER, *ROWS = CSV.splitlines(keepends=True)
JSONL = FILES["native.jsonl"]
SAVED = {
    "semicolons": CSV.replace(",", ";").replace("12.5", "12,5"),
    "tabs": CSV.replace(",", "\t"),
    "windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "utf-16": CSV.encode("utf-16"),
    "gzip": gzip.compress(CSV.encode()),
    "case and spaces": " Type , User ID,ITEM,Items,Slot,Timestamp,Value\n"
    + "".join(ROWS).replace("click,", " CLICK , "),
    "title": "sep=,\nClicks, by user\n\n" + CSV,
    "empty rows": HEADER + "\n,,,,\n  \n".join(ROWS),
    "a total": CSV + 'Total,,,,,,"1,012.50"\n',
    "in a code fence": f"```csv\n{CSV}```\n",
    "two files joined": HEADER + ROWS[0] + "\ufeff" + HEADER + ROWS[1] + ROWS[2],
    "newest first": HEADER + "".join(reversed(ROWS)),
    "list from pandas": CSV.replace("007|帽子", "\"['007', '帽子']\""),
    "nulls": CSV.replace(",,,", ",NULL,\\N,"),
    "json with spaces and case": JSONL.replace('"type": "click"', '"Type ": " Click"'),
    "json with NaN": JSONL.replace('"item": ', '"category": NaN, "item": '),
    "json in utf-16": JSONL.encode("utf-16"),
    "json array": json.dumps(NATIVE),
    "indented json": "\n".join(json.dumps(each, indent=2) for each in NATIVE),
}


def timed(*times):
    return "item;clicked;ts\n" + "".join(f"a;0;{each}\n" for each in times)


@pytest.mark.parametrize("how", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, how):
    got = read(SAVED[how], "native")
    assert (got.story, got.reasons) == (STORY, [])
    assert [event.value for event in got.events if event.type == "order"] == [12.5]


@pytest.mark.parametrize(
    ("written", "mapping"),
    [
        *((f"1707818400{zeros}", {}) for zeros in ("", ".0", "000", "000000", "000000000")),
        ("2024-02-13 10:00:00", {}),
        ("2024-02-13 10:00:00.000000 UTC", {}),
        ("2024-02-13T11:00:00+0100", {}),
        ("2024/02/13 10:00", {}),
        ("20240213100000", {}),
        ("13.02.2024 10:00", {}),
        ("2/13/24 10:00 AM", {}),
        ("Tue, 13 Feb 2024 10:00:00 GMT", {}),
        ("Tue Feb 13 2024 11:00:00 GMT+0100 (Central European Standard Time)", {}),
        ("2024-02-13 19:00", {"time_zone": "Asia/Tokyo"}),
        ("45335,4166666667", {"time_format": "excel"}),
        ("10h00 044/2024", {"time_format": "%Hh%M %j/%Y"}),
    ],
)
def test_the_usual_spellings_of_a_time_are_equal(read, written, mapping):
    assert [event.ts for event in read(timed(written), **mapping).events] == [
        SECONDS[SHOWN] * 10**6
    ]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("10:30", "--time-format"),
        ("soon", "--time-format"),
        ("1.70782E+12", "rounded"),
        ("2024-02-13 10:00 IST", "--time-zone"),
        ("2999-01-01", "future"),
    ],
)
def test_a_time_is_not_guessed(read, written, cause):
    ((line, reason),) = read(timed(SHOWN, written)).reasons
    assert line == 3
    assert cause in reason


@pytest.mark.parametrize(
    "layout",
    [
        "%d.%m.%Y %H:%M",
        "%d.%m.%Y %H:%M:%S.%f",
        "%b %d, %Y %I:%M:%S %p",
        "%a %b %d %H:%M:%S %Z %Y",
        "%d %B %Y %H:%M:%S %z",
    ],
)
def test_times_within_one_hour_keep_their_minutes_and_seconds(read, layout):
    zone = ZoneInfo("America/New_York")
    step = 60 + 7 * ("%S" in layout) + 0.25 * ("%f" in layout)
    # Only a zone's name or offset tells apart the two hours from 01:00 on 3 November.
    start = datetime(2024, 11, 3, 0 if "%z" in layout.lower() else 11, tzinfo=zone).timestamp()
    seconds = [start + 13 * step * n for n in range(14)]
    written = [datetime.fromtimestamp(each, zone).strftime(layout) for each in seconds]
    events = read(timed(*written), time_zone=zone.key).events
    assert [event.ts / 1e6 for event in events] == seconds


def test_day_and_month_are_settled_by_a_later_date_or_the_flag(read):
    def months(*times, **mapping):
        events = read(timed(*times), **mapping).events
        return [datetime.fromtimestamp(event.ts / 1e6, UTC).month for event in events]

    assert months("01/02/2024", "13/02/2024") == [2, 2]
    assert months("01/02/2024", "02/13/2024") == [1, 2]
    assert months("01/02/2024", "02/13/2024", date_order="dmy") == [2]
    with pytest.raises(BadInput, match=r"line 2 .*'01/02/2024' needs --date-order"):
        months("01/02/2024", "03/04/2024")


def test_a_number_that_may_be_a_spreadsheets_day_stops_the_reading(read):
    with pytest.raises(BadInput, match="--time-format excel"):
        read(timed(45335.5))
    assert len(read(timed(1, 45335.5)).events) == 2
    assert read(timed(45335.5), time_format="epoch").events[0].ts == 45_335_500_000


def test_thousands_are_read_where_there_is_only_one_way_to(read):
    worth = dict.fromkeys(("1,234.5", "1.234,5", "1\xa0234,5", "1'234.50"), 1234.5)
    worth |= {"1.234.567": 1234567, "1 234": 1234, "1.234": 1.234, "1,234": None, "12,34.5": None}
    got = read("type;user;value\n" + "".join(f"order;u;{each}\n" for each in worth))
    assert [event.value for event in got.events] == [*worth.values()]


def test_a_labelled_row_is_an_impression_with_its_own_outcomes(read):
    labels = ["1,", "TRUE,no", "yes,1", "0,0", ",", "False,", "2,0"]
    got = read("item,clicked,ordered\n" + "".join(f"007,{each}\n" for each in labels))
    by_user = {}
    for event in got.events:
        by_user.setdefault((event.user, event.decision), []).append(event.type[0])
    assert ["".join(each) for each in by_user.values()] == ["ic", "ic", "ico", "i", "i", "i"]
    assert len({event.key for event in got.events}) == len(got.events)
    assert got.reasons == [(8, "`clicked` is not 1, 0, true, false, yes or no: '2'")]


def test_equal_rows_are_distinct_events_but_the_same_when_read_again(read):
    def keys(text):
        return [event.key for event in read(text).events]

    text = HEADER + ROWS[1] * 2
    assert keys(text) == keys(text)
    assert len({*keys(text), *keys(text + ROWS[2])}) == 5


def test_parquet_keeps_its_own_types(read, tmp_path):
    table = {"user": [1.0, None], "item": [7, 8], "ts": [datetime(2024, 2, 13, 10)] * 2}
    pl.DataFrame(table | {"clicked": [True, None]}).write_parquet(tmp_path / "[log]")
    got = read(tmp_path / "[log]", "parquet")
    assert got.story[:2] == [(kind, "1", ["7"], SECONDS[SHOWN]) for kind in ("impression", "click")]
    assert len(got.events) == 3


def test_a_bad_row_costs_only_itself(read):
    got = read('item,clicked\na,0\n"b,0\nc,0\n"d\ne",0\nf,0,extra\n,0\ng,0\n')
    assert [event.items for event in got.events] == [["a"], ["c"], ["d\ne"], ["g"]]
    assert [line for line, _ in got.reasons] == [3, 7, 8]


def test_another_encoding_is_asked_for_and_never_guessed(read):
    content = "item,clicked,note\ncafé,0,\ntea,0,thé\n".encode("cp1252")
    got = read(content)
    assert [event.items for event in got.events] == [["tea"]]
    assert "--encoding" in got.reasons[0][1]
    assert read(content, encoding="cp1252").events[0].items == ["café"]


@pytest.mark.parametrize(
    ("content", "mapping", "cause"),
    [
        (CSV, {"columns": {"slot": "place"}}, "no column 'place'"),
        (CSV.replace("value", "User"), {}, "2 columns named 'user'"),
        (json.dumps(NATIVE)[:-9], {}, "past record 2: its JSON is broken"),
        (b"PK\x03\x04", {}, "save it as CSV"),
        (b"PAR1 cut short", {}, "cannot read"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, content, mapping, cause):
    with pytest.raises(BadInput, match=cause):
        read(content, **mapping)


def test_numbers_rise_and_do_not_depend_on_what_other_records_gave(read):
    text = "item,clicked\na,1\nb,0\nc,1\n"
    numbers = [each.number for each in read(text).encoded]
    assert numbers == sorted(set(numbers))
    assert [each.number for each in read(text.replace("a,1", "a,?")).encoded] == numbers[2:]


def test_the_reading_changes_only_with_format_and_mapping(read):
    def reading(format_name="csv", **mapping):
        return read(timed("13/02/2024"), format_name, **mapping).file.reading

    assert reading(slots={"a": "b", "c": "d"}) == reading("CSV", slots={"c": "d", "a": "b"})
    assert len({reading(), reading("segment"), reading(slot="feed")}) == 3
    assert reading("rudderstack") == reading("segment")


@pytest.mark.parametrize("layout", ["item,clicked,note\n{}", "[\n{}]"])
def test_memory_does_not_grow_with_the_file(saved, layout):
    note = "x" * 5_000
    row = json.dumps({"type": "click", "user": "u", "item": "a", "note": note})
    rows = ",\n".join([row] * 4_000) if layout[0] == "[" else f"a,0,{note}\n" * 4_000
    path = saved(layout.format(rows))
    tracemalloc.start()
    try:
        assert sum(1 for _ in LogFile(path, Translator("native", Mapping()))) == 4_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()
