"""Metarank's events: rankings, interactions and items."""

from typing import Any

import msgspec
from msgspec import Struct

from clickloop.errors import BadInput
from clickloop.events import Id, Message, OptionalId
from clickloop.producers.formats.base import Mapping, Translate
from clickloop.state.edits import ItemEdit

CATEGORY_FIELDS = ("category", "categories", "genres")


class Record(Struct, tag_field="event", tag=str.lower, kw_only=True):
    id: OptionalId = None
    timestamp: str | int | float | None = None
    user: OptionalId = None
    session: OptionalId = None


class Ranked(Struct):
    id: Id


class Ranking(Record):
    items: list[Ranked]


class Interaction(Record):
    type: str
    item: Id
    ranking: OptionalId = None


class Field(Struct):
    name: str
    value: Any


class Item(Record):
    item: Id
    fields: list[Field] = []


class User(Record):
    """Describes a user, which clickloop has no use for."""


_decode = msgspec.json.Decoder(Ranking | Interaction | Item | User).decode


def translator(mapping: Mapping) -> Translate:
    wanted = (mapping.category_field,) if mapping.category_field else CATEGORY_FIELDS

    def translate(line: bytes) -> list[Message | ItemEdit]:
        match record := _decode(line):
            case Ranking():
                message = _message(record, mapping)
                message.items, message.decision = [each.id for each in record.items], record.id
                return [message]
            case Interaction() if record.type != "impression":  # the ranking has said that
                message = _message(record, mapping)
                message.type = "order" if record.type == "purchase" else "click"
                message.item, message.decision = record.item, record.ranking
                return [message]
            case Item():
                return [ItemEdit(record.item, name) for name in _categories(record, wanted)[:1]]
        return []

    return translate


def _message(record: Record, mapping: Mapping) -> Message:
    user = record.session if record.user in (None, "") else record.user
    if user is None or user == "":
        raise BadInput("the record has neither `user` nor `session`")
    return Message("impression", user, slot=mapping.slot, ts=record.timestamp, id=record.id)


def _categories(item: Item, wanted: tuple[str, ...]) -> list[str]:
    values = [field.value for name in wanted for field in item.fields if field.name == name]
    flat = [each for value in values for each in (value if isinstance(value, list) else [value])]
    return [str(each) for each in flat if each not in (None, "")]
