"""What web trackers have in common. Each tracker's module only says where its fields are."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from clickloop.events import EventType, ListedItem, Message
from clickloop.mapping import Field, Mapping
from clickloop.producers.cells import (
    Record,
    as_category,
    as_id,
    as_list,
    as_number,
    as_position,
    find,
    fold,
)
from clickloop.producers.formats.base import Format, Ignored, by_name, json_object, missing
from clickloop.producers.times import Times

Paths = tuple[str, ...]  # the first with a value counts


class Listing(NamedTuple):
    """Where an event has its items: as entries of a list, or else one among its details."""

    entries: Paths
    item: Paths
    slot: Paths = ()
    category: Paths = ()
    position: Paths = ()


class Tracker(NamedTuple):
    """Paths start from the event's details, and failing that from the whole record."""

    events: dict[str, tuple[EventType, Listing]]
    details: Callable[[Record], Record]
    name: Paths
    user: Paths  # the device first: a visitor can log in between impression and click
    ts: Paths
    id: Paths = ()
    decision: Paths = ("decision",)
    value: Paths = ()
    tidy: Callable[[Record], Record] = lambda record: record  # makes its layouts into one

    def format(self, parse: Callable[[bytes], Record] = json_object) -> Format:
        return Format(partial(Reader, self), self.name + self.user + self.ts + self.id, parse)


class _Entry(NamedTuple):
    item: str
    category: str | None
    position: int | None
    slot: str | None
    decision: str | None


class Reader:
    def __init__(self, tracker: Tracker, mapping: Mapping) -> None:
        self._tracker, self._mapping = tracker, mapping
        self._times = Times(mapping)
        self._events = by_name({name: (kind, [at]) for name, (kind, at) in tracker.events.items()})
        # An event of the company's own may have its items in any of the tracker's places.
        anywhere = [*dict.fromkeys(listing for _, listing in tracker.events.values())]
        for name, meaning in by_name(mapping.events).items():
            _, listings = self._events.pop(name, (None, anywhere))
            if meaning != "ignore":
                self._events[name] = meaning, listings

    def __call__(self, record: Record) -> list[Message]:
        record = self._tracker.tidy(record)
        name = self._required("type", self._tracker.name, record)
        if fold(name) not in self._events:
            return Ignored(name)
        kind, listings = self._events[fold(name)]
        details = self._tracker.details(record)
        found = (self._entries(kind, listing, details, record) for listing in listings)
        entries = next(filter(None, found), [])
        listed = None if entries else self._listed(listings[0], details, record)
        if not entries and (listed or kind != "order"):
            if kind == "impression" and listed == []:
                return Ignored(f"{name} of an empty list")
            raise missing("item", self._mapping.names("item", listings[0].item))

        lists: dict[tuple[str | None, str | None], dict[str, _Entry]] = {}
        for entry in entries:
            lists.setdefault((entry.slot, entry.decision), {}).setdefault(entry.item, entry)
        messages = [
            self._message(kind, [*each.values()], details, record)
            for each in lists.values() or [{}]
        ]
        for index, message in enumerate(messages[1:], 1):
            message.id = message.id and f"{message.id}/{index}"
        return messages

    def _message(
        self, kind: EventType, entries: list[_Entry], details: Record, record: Record
    ) -> Message:
        """Without an id, an event is known by its content, which includes its time."""
        message = Message(
            kind,
            self._required("user", self._tracker.user, record, details),
            ts=self._times.seconds(self._find("ts", self._tracker.ts, record)),
            id=self._id("id", self._tracker.id, record),
        )
        if entries:
            message.slot, message.decision = entries[0].slot, entries[0].decision
        if len(entries) == 1:
            message.item, message.category, message.position, *_ = entries[0]
        elif entries:
            message.items = [ListedItem(each.item, each.category) for each in entries]
        if kind == "order":
            message.value = as_number(self._find("value", self._tracker.value, details, record))
        if kind == "impression" and self._mapping.repeat_seconds:
            message.merge_within = self._mapping.repeat_seconds
        return message

    def _entries(self, kind: EventType, listing: Listing, *around: Record) -> list[_Entry]:
        listed = self._listed(listing, *around)
        # An order follows a click in whichever list that was, not the list that it may name.
        slots = () if kind == "order" else listing.slot
        entries = []
        for entry in listed or around[:1]:
            own = (entry,) if listed else around
            if item := self._id("item", listing.item, *own):
                named = self._id("slot", slots, entry, *around)
                entries.append(
                    _Entry(
                        item,
                        as_category(self._find("category", listing.category, entry, *around)),
                        as_position(self._find("position", listing.position, *own)),
                        self._mapping.slot_of(named, kind == "impression"),
                        self._id("decision", self._tracker.decision, entry, *around),
                    )
                )
        return entries

    def _listed(self, listing: Listing, *scopes: Record) -> list[Record] | None:
        found = self._find("items", listing.entries, *scopes)
        if found is None:
            return None
        key = self._mapping.names("item", listing.item)[0]
        return [each if isinstance(each, dict) else {key: each} for each in as_list(found)]

    def _find(self, field: Field, usual: Paths, *scopes: Record) -> Any:
        names = self._mapping.names(field, usual)
        if field in ("item", "items") and names != usual:
            names += usual  # own events come beside the tracker's standard ones
        for scope in scopes:
            if (value := find(scope, names)) is not None:
                return value
        return None

    def _id(self, field: Field, usual: Paths, *scopes: Record) -> str | None:
        return as_id(self._find(field, usual, *scopes), field)

    def _required(self, field: Field, usual: Paths, *scopes: Record) -> str:
        if (value := self._id(field, usual, *scopes)) is None:
            raise missing(field, self._mapping.names(field, usual))
        return value


def part(path: str) -> Callable[[Record], Record]:
    """For `Tracker.details`. A warehouse row has them among its other columns."""

    def details(record: Record) -> Record:
        found = as_list(find(record, (path,)))
        return found[0] if found and isinstance(found[0], dict) else record

    return details
