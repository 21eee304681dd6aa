import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clickloop.clock import HOUR
from clickloop.errors import BadInput
from clickloop.events import Message, decode_event

MOMENT = 1_798_884_004_000_000
CLICK = {"type": "click", "user": "u", "item": "a"}


def decode(**fields):
    return decode_event(json.dumps(CLICK | fields).encode())


@pytest.mark.parametrize(
    "ts",
    [
        "2027-01-02T10:00:04Z",
        "2027-01-02t10:00:04z",
        "2027-01-02 11:30:04.000+01:30",
        "2027-01-02T10:00:04.000000000Z",
        "2027-01-02T10:00:04",
        1798884004,
        1798884004.0,
        1798884004000,
        "1798884004000",
    ],
)
def test_every_spelling_of_a_time_is_the_same_event(ts):
    assert decode(ts=ts).ts == MOMENT
    assert decode(ts=ts).key == decode(ts=1798884004).key


def test_an_integer_means_its_decimal_string():
    assert decode(user=7, item=8, id=9, decision=1) == decode(
        user="7", item="8", id="9", decision="1"
    )
    assert decode(item="007").items == ["007"]


def test_items_may_bring_categories():
    shown = decode(type="impression", item=None, items=["a", {"item": 2, "category": "hats"}])
    assert (shown.items, shown.categories, shown.slot) == (["a", "2"], {"2": "hats"}, "default")


def test_unknown_fields_and_empty_options_change_nothing():
    assert decode(ts=5, colour="red", slot="", decision="", id="") == decode(ts=5)


def test_undated_events_without_an_id_are_told_apart_by_their_place_in_the_log():
    first, second = decode(), decode()
    first.stamp("topic/0", 5, MOMENT, MOMENT)
    second.stamp("topic/1", 5, MOMENT, MOMENT)
    assert first.ts == second.ts == MOMENT
    assert first.key != second.key


def test_a_date_is_in_the_future_by_its_arrival_not_by_the_wall_clock():
    decode(ts=1_600_000_000).stamp("t", 0, 1_600_000_000_000_000 - HOUR, 0)
    with pytest.raises(BadInput, match="future"):
        decode(ts=1_600_000_001).stamp("t", 0, 1_600_000_000_000_000 - HOUR, 0)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": "skip"}, "type"),
        ({"user": ""}, "user"),
        ({"user": True}, "user"),
        ({"user": "u" * 257}, "user"),
        ({"item": None}, "needs `item`"),
        ({"item": 1.5}, "item"),
        ({"items": ["b"]}, "not both"),
        ({"item": None, "items": ["x"] * 1001}, "items"),
        ({"ts": "yesterday"}, "RFC 3339"),
        ({"ts": "nan"}, "too large"),
        ({"ts": MOMENT}, "too large"),
        ({"ts": -5}, "before 1970"),
        ({"position": -1}, "position"),
        ({"padding": "x" * 600_000}, "larger than"),
    ],
)
def test_a_wrong_event_is_refused_with_its_cause(fields, cause):
    with pytest.raises(BadInput, match=cause):
        decode(**fields)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map(str),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("item"), inner),
    max_leaves=4,
)
odd_fields = st.dictionaries(st.sampled_from(Message.__struct_fields__), anything, max_size=3)


@st.composite
def damaged(draw):
    data = json.dumps(CLICK | draw(odd_fields)).encode()
    if draw(st.booleans()):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.binary(max_size=3)) + data[at + draw(st.integers(0, 3)) :]
    return data


@settings(max_examples=2_000)
@given(damaged() | st.binary() | st.just(b'{"x":' + b"[" * 100_000))
def test_the_decoder_gives_a_sound_event_or_a_reason_whatever_the_bytes(data):
    try:
        event = decode_event(data)
        event.stamp("t", 0, MOMENT, MOMENT)
    except BadInput as error:
        reason = str(error)
        assert reason.encode()
    else:
        assert 0 < event.ts <= MOMENT + HOUR
        assert all(0 < len(name.encode()) <= 1024 for name in (event.user, *event.items))
