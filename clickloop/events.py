"""The event schema: what users write, and the checked form that the rest of the code reads."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from xxhash import xxh3_64_intdigest

from clickloop import limits
from clickloop.clock import HOUR, MILLISECOND, SECOND
from clickloop.errors import BadInput

DEFAULT_SLOT = "default"
CLOCK_SKEW = HOUR  # how far ahead of its arrival an event may be dated

EventType = Literal["impression", "click", "order"]
_Number = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)] | _Number
OptionalId = Annotated[str, Meta(max_length=limits.ID_LENGTH)] | _Number | None

# What msgspec raises for bytes that are not the JSON it was asked for.
UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FIRST_MILLISECONDS = 10**11  # 1973 in milliseconds, the year 5138 in seconds
_LAST_MILLISECONDS = 10**14


class ListedItem(Struct, omit_defaults=True, gc=False):
    """An entry of `items` that brings its category along."""

    item: Id
    category: OptionalId = None


class Replayed(NamedTuple):
    """Where an event stands in a replay, among those for the same home partition."""

    name: Annotated[str, Meta(max_length=64)]
    number: _Number
    previous: _Number  # the number before it; -1 for the first


class Message(Struct, omit_defaults=True, gc=False):
    """An impression, click or order, as sent. Unknown fields are ignored."""

    type: EventType
    user: Id
    item: OptionalId = None
    items: Annotated[list[Id | ListedItem], Meta(max_length=limits.EVENT_ITEMS)] | None = None
    slot: OptionalId = None
    ts: str | int | float | None = None
    id: OptionalId = None
    decision: OptionalId = None
    category: OptionalId = None
    position: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    value: float | str | None = None
    merge_within: Annotated[float, Meta(ge=0, le=600)] | None = None  # seconds
    clickloop_replay: Replayed | None = None


class Event(Struct, array_like=True, gc=False):
    """A checked event, in which every spelling of the same thing is equal."""

    type: EventType
    user: str
    items: list[str]
    categories: dict[str, str]
    slot: str | None
    decision: str | None
    position: int
    value: float | str | None
    ts: int  # 0 until stamped, if the message had none
    key: int = 0  # the identity among the user's events; 0 until stamped, without id and time
    arrived: int = 0
    merge_within: int = 0
    replay: Replayed | None = None

    def stamp(self, origin: str, offset: int, arrived: int, default_ts: int) -> None:
        """Fill in what the log knows. Raises `BadInput` for a date in the future."""
        if not self.replay:  # its sender has checked, and a rejection here would break its chain
            refuse_future(self, arrived)
        self.arrived = arrived
        if not self.ts:
            self.ts = default_ts
            self.key = self.key or xxh3_64_intdigest(_pack((origin, offset, arrived)))


_decode_message = msgspec.json.Decoder(Message).decode
_pack = msgspec.msgpack.Encoder().encode


def decode_event(data: bytes | msgspec.Raw) -> Event:
    """Read one JSON event. Raises `BadInput`, and nothing else, whatever the bytes."""
    if len(data) > limits.EVENT_BYTES:
        raise BadInput(f"the event is larger than {limits.EVENT_BYTES:,} bytes")
    try:
        return checked(_decode_message(data))
    except UNDECODABLE as error:
        raise BadInput(str(error)[:300]) from None


def checked(message: Message) -> Event:
    """The event that a well-typed message stands for. Raises `BadInput`."""
    items, categories = _items(message)
    if not items and message.type != "order":
        raise BadInput(f"an event of type {message.type} needs `item` or `items`")
    slot = text(message.slot)
    event = Event(
        message.type,
        str(message.user),
        items,
        categories,
        DEFAULT_SLOT if slot is None and message.type == "impression" else slot,
        text(message.decision),
        message.position or 0,
        message.value,
        0 if message.ts is None else parse_time(message.ts),
    )
    if event_id := text(message.id):
        event.key = xxh3_64_intdigest(event_id.encode())
    elif event.ts:
        event.key = xxh3_64_intdigest(_pack(event))
    event.replay = message.clickloop_replay
    if message.merge_within:
        event.merge_within = round(message.merge_within * SECOND)
    return event


def refuse_future(event: Event, arrived: int) -> None:
    if event.ts > arrived + CLOCK_SKEW:
        raise BadInput("`ts` is more than an hour in the future")


def text(value: str | int | None) -> str | None:
    """An optional id as a string. An empty one is absent."""
    return None if value is None or value == "" else str(value)


def parse_time(ts: str | float) -> int:
    """Microseconds from RFC 3339 (UTC if it has no offset), or epoch seconds or milliseconds."""
    if isinstance(ts, str):
        if ":" not in ts:  # a failed `float` costs more than all the rest
            with suppress(ValueError):
                return parse_time(float(ts))
        try:
            moment = datetime.fromisoformat(ts.strip().upper())
        except ValueError:
            raise BadInput(f"`ts` is neither RFC 3339 nor epoch time: {ts[:40]!r}") from None
        micros = (
            (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
        ) // _MICROSECOND
    elif abs(ts) < _LAST_MILLISECONDS:
        micros = round(ts * (SECOND if ts < _FIRST_MILLISECONDS else MILLISECOND))
    else:
        raise BadInput("`ts` is too large to be epoch seconds or milliseconds")
    if micros < 0:
        raise BadInput("`ts` is before 1970")
    return micros or 1  # 0 would read as absent


def _items(message: Message) -> tuple[list[str], dict[str, str]]:
    item = text(message.item)
    if item is not None:
        if message.items:
            raise BadInput("an event has `item` or `items`, not both")
        category = text(message.category)
        return [item], {} if category is None else {item: category}

    items: list[str] = []
    categories: dict[str, str] = {}
    for entry in message.items or ():
        if isinstance(entry, ListedItem):
            items.append(str(entry.item))
            if category := text(entry.category):
                categories[items[-1]] = category
        else:
            items.append(str(entry))
    return items, categories
