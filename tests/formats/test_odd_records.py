"""Records that could be misread are either read rightly or rejected."""

import json

import pytest

from clickloop.errors import BadInput
from clickloop.mapping import Mapping
from clickloop.producers.formats import Translator

SHOWN = {"type": "impression", "user": "u", "item": "a"}
ORDER = {"type": "track", "event": "Order Completed", "anonymousId": "u"}


def read(name, record, **mapping):
    return Translator(name, Mapping(**mapping))(json.dumps(record).encode())


@pytest.mark.parametrize(
    ("name", "record", "cause"),
    [
        ("native", SHOWN | {"ts": "1:" + "9" * 40}, "time"),
        ("native", SHOWN | {"ts": "2024-02-13 10:00 EST"}, "EST"),
        ("native", SHOWN | {"item": 1.2345678901234567e18}, "lost digits"),
        ("native", SHOWN | {"type": "page_view", "clicked": 0}, "--event"),
        ("native", {"user": "u", "items": "a|b", "clicked": 1}, "which of"),
        ("segment", ORDER | {"properties": {"products": f"[0x{'f' * 5_000}]"}}, "digits"),
        ("segment", ORDER | {"properties": {"products": [{"name": "no id"}]}}, "item"),
    ],
)
def test_it_is_rejected_with_its_cause(name, record, cause):
    with pytest.raises(BadInput, match=cause):
        read(name, record, time_zone="Europe/Paris")


@pytest.mark.parametrize(
    "time", [{"ts": 20240213}, {"ts": "20240213"}, {"ts": "00:00:00", "date": "2024-02-13"}]
)
def test_a_date_is_the_same_as_a_number_or_in_two_columns(time):
    assert read("native", SHOWN | time)[0].ts == 1_707_782_400


def test_a_native_event_keeps_its_merge_window():
    assert read("native", SHOWN | {"merge_within": 3})[0].merge_within == 3


def test_an_own_item_column_leaves_the_standard_events_readable():
    order = ORDER | {"properties": {"products": [{"product_id": "a"}]}}
    assert read("segment", order, columns={"item": "properties.tile"})[0].item == "a"
