"""Formats of clickstream records. Each is one module that turns a record into native events."""

from collections.abc import Sequence
from typing import get_args

import msgspec

from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE, Event, Message, decode_event, refuse_future
from clickloop.mapping import DateOrder, Field, Mapping
from clickloop.producers.cells import Record
from clickloop.producers.formats import ga4, metarank, native, segment, snowplow, ubi
from clickloop.producers.formats.base import Format
from clickloop.state.edits import ItemEdit

FORMATS: dict[str, Format] = {
    "native": native.FORMAT,
    "metarank": metarank.FORMAT,
    "segment": segment.FORMAT,
    "rudderstack": segment.FORMAT,
    "snowplow": snowplow.FORMAT,
    "ga4": ga4.FORMAT,
    "ubi": ubi.FORMAT,
    "csv": native.TABLE,
    "parquet": native.TABLE,
}
_NOT_UTF8 = "the text is not UTF-8; for a file, give its --encoding, such as cp1252"
_encode = msgspec.json.Encoder().encode


class Translator:
    """Turns one record into events and item descriptions: none, if it is of no interest.

    Raises `BadInput`, and nothing else, whatever the record. May be shared between threads.
    """

    def __init__(self, name: str, mapping: Mapping) -> None:
        self.name, self.mapping = name.strip().lower(), mapping
        if self.name not in FORMATS:
            raise BadInput(f"there is no format {name[:40]!r}; there are {', '.join(FORMATS)}")
        self.format = FORMATS[self.name]
        self._met: set[str] = set()
        self._read = self.format.reader(mapping, self._met)

    def __call__(self, record: bytes | Record) -> Sequence[Message | ItemEdit]:
        try:
            return self._read(self.format.parse(record) if isinstance(record, bytes) else record)
        except UnicodeError:
            raise BadInput(_NOT_UTF8) from None
        except (*UNDECODABLE, ValueError, ArithmeticError) as error:  # such as absurd numbers
            raise BadInput(str(error)[:300]) from None

    def with_date_order(self, order: DateOrder) -> "Translator":
        settled = Translator(self.name, msgspec.structs.replace(self.mapping, date_order=order))
        settled._met.update(self._met)
        return settled

    def unmet(self) -> dict[Field, str]:
        """The mapping's columns that no event has had so far. They may be misspelt."""
        return {
            field: ",".join(names)
            for field in get_args(Field)
            if (names := self.mapping.names(field, ())) and self._met.isdisjoint(names)
            if field != "propensity"  # no event has one
        }


def translator(name: str, mapping: Mapping) -> Translator:
    """For records that come one by one, from a topic or a request. Raises `BadInput`."""
    translate = Translator(name, mapping)
    if translate.format.files_only:
        raise BadInput(f"{translate.name} is a format of whole files: give the file to `replay`")
    return translate


def checked(found: Message | ItemEdit, now: int) -> tuple[Event, bytes] | ItemEdit:
    """An event with its native JSON. What passes here passes on the topic. Raises `BadInput`."""
    json = _encode(found)
    if isinstance(found, ItemEdit):
        try:
            return msgspec.json.decode(json, type=ItemEdit)
        except msgspec.ValidationError as error:
            raise BadInput(str(error)) from None
    event = decode_event(json)
    refuse_future(event, now)
    return event, json
