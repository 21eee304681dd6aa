"""Metarank's events: rankings, interactions and items."""

from collections.abc import Sequence
from typing import Any

from clickloop.errors import BadInput
from clickloop.events import EventType, Message
from clickloop.mapping import Field, Mapping, Meaning
from clickloop.producers.cells import Record, as_category, as_id, as_list, find, fold
from clickloop.producers.formats.base import Format, Ignored, by_name, missing
from clickloop.producers.times import Times
from clickloop.state.edits import ItemEdit

CATEGORY_FIELDS = ("category", "categories", "genres")
# Any other interaction is a click. The ranking has already said what was shown.
INTERACTIONS: dict[str, Meaning] = {"purchase": "order", "impression": "ignore"}


class Reader:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        self._interactions = by_name(INTERACTIONS, mapping.events)
        self._times = Times(mapping)

    def __call__(self, record: Record) -> Sequence[Message | ItemEdit]:
        event = self._required(record, "type", "event")
        match fold(event):
            case "ranking":
                message = self._message(record, "impression", decision="id")
                message.items = [_ranked(each) for each in as_list(find(record, ("items",)))]
                return [message]
            case "interaction":
                name = as_id(find(record, ("type",)), "type")
                if name is None:
                    raise BadInput("the interaction has no `type`")
                kind = self._interactions.get(fold(name), "click")
                if kind == "ignore":
                    return Ignored(name)
                message = self._message(record, kind, decision="ranking")
                message.item = self._required(record, "item", "item")
                return [message]
            case "item":
                item, category = self._required(record, "item", "item"), self._category(record)
                return [ItemEdit(item, category)] if category else Ignored("item")
            case "user":
                return Ignored("user")
        raise BadInput(f"the event {event[:40]!r} is not ranking, interaction, item or user")

    def _message(self, record: Record, kind: EventType, decision: str) -> Message:
        return Message(
            kind,
            self._required(record, "user", "user", "session"),
            slot=self._mapping.slot_of(self._id(record, "slot"), kind == "impression"),
            ts=self._times.seconds(find(record, self._mapping.names("ts", ("timestamp",)))),
            id=self._id(record, "id", "id"),
            decision=self._id(record, "decision", decision),
        )

    def _category(self, item: Record) -> str | None:
        fields = {
            str(find(each, ("name",))): find(each, ("value",))
            for each in as_list(find(item, ("fields",)))
            if isinstance(each, dict)
        }
        return as_category(find(fields, self._mapping.names("category", CATEGORY_FIELDS)))

    def _id(self, record: Record, field: Field, *usual: str) -> str | None:
        return as_id(find(record, self._mapping.names(field, usual)), field)

    def _required(self, record: Record, field: Field, *usual: str) -> str:
        if (value := self._id(record, field, *usual)) is None:
            raise missing(field, self._mapping.names(field, usual))
        return value


def _ranked(entry: Any) -> str:
    if item := as_id(find(entry, ("id",)) if isinstance(entry, dict) else entry, "items"):
        return item
    raise BadInput("an entry of `items` has no `id`")


FORMAT = Format(Reader, ("event", "id", "timestamp", "user", "items", "ranking"))
