"""clickloop's own fields, in JSON or a table: one event a record, or one labelled impression."""

import re
from typing import Any

from msgspec.structs import replace

from clickloop.errors import BadInput
from clickloop.events import EventType, Id, ListedItem, Message
from clickloop.mapping import Field, Mapping, Meaning
from clickloop.producers.cells import (
    Record,
    as_flag,
    as_id,
    as_list,
    as_number,
    as_position,
    by_folded,
    cached_by_keys,
    fold,
)
from clickloop.producers.finder import Finder, find
from clickloop.producers.formats.base import PLACE, Format, Ignored, by_name, missing
from clickloop.producers.times import Times

# Tables are seldom written for clickloop, so their columns may also go by the other names.
COLUMNS: dict[Field, tuple[str, ...]] = {
    "type": ("type", "event_type", "event"),
    "user": ("user", "user_id"),
    "item": ("item", "item_id"),
    "items": ("items",),
    "slot": ("slot",),
    "ts": ("ts", "timestamp", "time", "datetime", "date"),
    "id": ("id", "event_id"),
    "decision": ("decision", "decision_id"),
    "category": ("category",),
    "position": ("position",),
    "value": ("value",),
    "clicked": ("clicked", "click"),
    "ordered": ("ordered",),
}
TYPES: dict[str, Meaning] = {"impression": "impression", "click": "click", "order": "order"}
LABELS: dict[Field, EventType] = {"clicked": "click", "ordered": "order"}

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?")
_find_listed = Finder(("item",), ("category",))

Fields = dict[Field, Any]


class Reader:
    def __init__(self, mapping: Mapping, met: set[str]) -> None:
        self._mapping, self._met = mapping, met
        self._types = by_name(TYPES, mapping.events)
        self._times = Times(mapping)
        self._layout = cached_by_keys(self._lay_out)

    def __call__(self, record: Record) -> list[Message]:
        keys, searched = self._layout(tuple(record))
        fields: Fields = {field: record[key] for field, key in keys}
        for field, finder in searched:
            (fields[field],) = finder(record)
        ts = fields.get("ts")
        if isinstance(ts, str) and ":" in ts[:3] and _TIME_OF_DAY.fullmatch(ts):
            fields["ts"] = f"{find(record, ('date',)) or ''} {ts}"  # in two columns
        name = as_id(fields.get("type"), "type")
        kind = (self._types.get(name) or self._types.get(fold(name))) if name else None
        if kind == "ignore":
            return Ignored(name or "")
        place = record.get(PLACE)
        if (name is None or kind == "impression") and ("clicked" in fields or "ordered" in fields):
            return self._labelled(fields, place)
        if name is None:
            raise missing("type", (*self._mapping.names("type", ("type",)), "clicked"))
        if kind is None:
            raise BadInput(f"the type {name[:40]!r} is not impression, click or order; see --event")
        message = self._message(kind, fields, place)
        if "merge_within" in record:
            message.merge_within = as_number(record["merge_within"])
        return [message]

    def _labelled(self, fields: Fields, place: str | None) -> list[Message]:
        shown = self._message("impression", fields, place, anonymous=place)
        shown.decision = shown.decision or shown.id  # so that the label is of this very row
        outcomes = [
            replace(shown, type=kind, id=shown.id and f"{shown.id}/{kind}")
            for label, kind in LABELS.items()
            if label in fields and as_flag(fields[label], label)
        ]
        if outcomes and len(shown.items or ()) > 1:
            raise BadInput("a label does not say which of the row's `items` was clicked")
        return [shown, *outcomes]

    def _message(
        self, kind: EventType, fields: Fields, place: str | None, anonymous: str | None = None
    ) -> Message:
        get = fields.get
        user = as_id(get("user"), "user") or anonymous
        if user is None:
            raise missing("user", self._mapping.names("user", ("user",)))
        return Message(
            kind,
            user,
            item=as_id(get("item"), "item"),
            items=[_entry(each) for each in as_list(get("items"))] if get("items") else None,
            slot=self._mapping.slot_of(as_id(get("slot"), "slot"), kind == "impression"),
            ts=self._times.seconds(get("ts")),
            id=as_id(get("id"), "id") or place,
            decision=as_id(get("decision"), "decision"),
            category=as_id(get("category"), "category"),
            position=as_position(get("position")) if "position" in fields else None,
            value=as_number(get("value")) if "value" in fields else None,
        )

    def _lay_out(
        self, keys: tuple[str, ...]
    ) -> tuple[list[tuple[Field, str]], list[tuple[Field, Finder]]]:
        """For records with these keys: each field's key, or else what searches for it."""
        folded, direct, searched = by_folded(keys), [], []
        for field, usual in COLUMNS.items():
            usual = usual if PLACE in keys else usual[:1]
            names = self._mapping.names(field, usual)
            present = [name for name in names if fold(name) in folded]
            if names != usual and (len(names) > 1 or "." in names[0]):
                searched.append((field, Finder(names, met=self._met)))
            elif present:
                direct.append((field, folded[fold(present[0])]))
                self._met.add(present[0])
        return direct, searched


def _entry(entry: Any) -> Id | ListedItem:
    if not isinstance(entry, dict):
        return as_id(entry, "items") or ""
    item, category = _find_listed(entry)
    return ListedItem(as_id(item, "item") or "", as_id(category, "category"))


FORMAT = Format(Reader, tuple(name for names in COLUMNS.values() for name in names))
TABLE = FORMAT._replace(files_only=True)
