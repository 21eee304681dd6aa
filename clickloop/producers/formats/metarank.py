"""Metarank's events: rankings, interactions and items."""

from collections.abc import Sequence
from typing import Any

from clickloop.errors import BadInput
from clickloop.events import EventType, Message
from clickloop.mapping import Field, Mapping, Meaning
from clickloop.producers.cells import Record, as_category, as_id, as_list, as_objects, fold
from clickloop.producers.finder import Finder, Paths, find
from clickloop.producers.formats.base import Format, Ignored, by_name, missing
from clickloop.producers.times import Times
from clickloop.state.edits import ItemEdit

CATEGORY_FIELDS = ("category", "categories", "genres")
# Any other interaction is a click. The ranking has already said what was shown.
INTERACTIONS: dict[str, Meaning] = {"purchase": "order", "impression": "ignore"}
REQUIRED: dict[Field, Paths] = {"type": ("event",), "user": ("user", "session"), "item": ("item",)}

_find_named_value = Finder(("name",), ("value",))


class Reader:
    def __init__(self, mapping: Mapping, met: set[str]) -> None:
        self._mapping, names = mapping, mapping.names
        self._interactions = by_name(INTERACTIONS, mapping.events)
        self._times = Times(mapping)
        self._find_required = Finder(*(names(*each) for each in REQUIRED.items()), met=met)
        self._find_category = Finder(names("category", CATEGORY_FIELDS), met=met)
        optional = names("slot", ()), names("ts", ("timestamp",)), names("id", ("id",))
        self._find_in_ranking = Finder(*optional, names("decision", ("id",)), met=met)
        self._find_in_interaction = Finder(*optional, names("decision", ("ranking",)), met=met)

    def __call__(self, record: Record) -> Sequence[Message | ItemEdit]:
        event, user, item = self._find_required(record)
        event = self._required(event, "type")
        match fold(event):
            case "ranking":
                message = self._message("impression", user, self._find_in_ranking(record))
                message.items = [_ranked(each) for each in as_list(find(record, ("items",)))]
                return [message]
            case "interaction":
                name = as_id(find(record, ("type",)), "type")
                if name is None:
                    raise BadInput("the interaction has no `type`")
                kind = self._interactions.get(fold(name), "click")
                if kind == "ignore":
                    return Ignored(name)
                message = self._message(kind, user, self._find_in_interaction(record))
                message.item = self._required(item, "item")
                return [message]
            case "item":
                item, category = self._required(item, "item"), self._category(record)
                return [ItemEdit(item, category)] if category else Ignored("item")
            case "user":
                return Ignored("user")
        raise BadInput(f"the event {event[:40]!r} is not ranking, interaction, item or user")

    def _message(self, kind: EventType, user: Any, optional: list[Any]) -> Message:
        slot, ts, event_id, decision = optional
        return Message(
            kind,
            self._required(user, "user"),
            slot=self._mapping.slot_of(as_id(slot, "slot"), kind == "impression"),
            ts=self._times.seconds(ts),
            id=as_id(event_id, "id"),
            decision=as_id(decision, "decision"),
        )

    def _category(self, item: Record) -> str | None:
        fields = map(_find_named_value, as_objects(find(item, ("fields",))))
        (category,) = self._find_category({str(name): value for name, value in fields})
        return as_category(category)

    def _required(self, value: Any, field: Field) -> str:
        if (text := as_id(value, field)) is None:
            raise missing(field, self._mapping.names(field, REQUIRED[field]))
        return text


def _ranked(entry: Any) -> str:
    if item := as_id(find(entry, ("id",)) if isinstance(entry, dict) else entry, "items"):
        return item
    raise BadInput("an entry of `items` has no `id`")


FORMAT = Format(Reader, ("event", "id", "timestamp", "user", "items", "ranking"))
