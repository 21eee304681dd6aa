"""What web trackers have in common. Each tracker's module only says where its fields are."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct

from clickloop.events import EventType, ListedItem, Message
from clickloop.mapping import Field, Mapping
from clickloop.producers.cells import (
    Record,
    as_category,
    as_id,
    as_list,
    as_number,
    as_position,
    fold,
)
from clickloop.producers.finder import Finder, Paths, find
from clickloop.producers.formats.base import Format, Ignored, by_name, json_object, missing
from clickloop.producers.times import Times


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
    unset: str = ""  # what it writes for an item's missing field
    tidy: Callable[[Record], Record] = lambda record: record  # makes its layouts into one

    def format(self, parse: Callable[[bytes], Record] = json_object) -> Format:
        return Format(partial(Reader, self), self.name + self.user + self.ts + self.id, parse)


class _Entry(Struct, gc=False):
    category: str | None
    position: Any


_Lists = dict[tuple[str | None, str | None], dict[str, _Entry]]  # by slot and decision, then item


class _ListingReader:
    def __init__(
        self, tracker: Tracker, kind: EventType, listing: Listing, mapping: Mapping, met: set[str]
    ) -> None:
        def beside(field: Field, usual: Paths) -> Paths:
            """Own events come beside the tracker's standard ones."""
            return tuple(dict.fromkeys(mapping.names(field, usual) + usual))

        def first(field: Field) -> Paths:
            """A mapped name wins wherever it is, but the record's own id is never an item's."""
            return tuple(name for name in mapping.names(field, ()) if name not in tracker.id)

        fields = (
            beside("item", listing.item),
            mapping.names("position", listing.position),
            mapping.names("category", listing.category),
            # An order follows a click in whichever list that was, not the list that it may name.
            mapping.names("slot", () if kind == "order" else listing.slot),
            mapping.names("decision", tracker.decision),
        )
        entries = beside("items", listing.entries)
        self.item_names = mapping.names("item", listing.item)
        self._find_in_entry = Finder(*fields, met=met, unset=tracker.unset)
        self._find_around = Finder(
            first("items"), first("item"), entries, *fields, met=met, unset=tracker.unset
        )
        self._slot_of, self._is_impression = mapping.slot_of, kind == "impression"

    def __call__(self, details: Record, record: Record) -> tuple[_Lists, list[Any] | None]:
        """The event's items, and the entries that it has, with or without an item."""
        own_listed, own_item, listed, *around = self._find_around(details, record)
        listed = listed if own_listed is None else own_listed
        if own_item is not None:
            around[0] = own_item
        _, _, shared_category, shared_slot, shared_decision = around
        listed = None if listed is None else as_list(listed)
        rows = [
            self._find_in_entry(each if isinstance(each, dict) else {self.item_names[0]: each})
            for each in listed or ()
        ]
        lists: _Lists = {}
        for item, position, category, slot, decision in rows or [around]:
            if item := as_id(item, "item"):
                named = as_id(shared_slot if slot is None else slot, "slot")
                decision = as_id(shared_decision if decision is None else decision, "decision")
                category = as_category(shared_category if category is None else category)
                own = lists.setdefault((self._slot_of(named, self._is_impression), decision), {})
                own.setdefault(item, _Entry(category, position))
        return lists, listed


class Reader:
    def __init__(self, tracker: Tracker, mapping: Mapping, met: set[str]) -> None:
        self._tracker, self._mapping, names = tracker, mapping, mapping.names
        self._times = Times(mapping)
        self._find_name = Finder(names("type", tracker.name), met=met)
        envelope = names("user", tracker.user), names("ts", tracker.ts), names("id", tracker.id)
        self._find_envelope = Finder(*envelope, met=met)
        self._find_user = Finder(envelope[0], met=met)
        self._find_value = Finder(names("value", tracker.value), met=met)

        events = by_name({name: (kind, [at]) for name, (kind, at) in tracker.events.items()})
        # An event of the company's own may have its items in any of the tracker's places.
        anywhere = [*dict.fromkeys(listing for _, listing in tracker.events.values())]
        for name, meaning in by_name(mapping.events).items():
            _, listings = events.pop(name, (None, anywhere))
            if meaning != "ignore":
                events[name] = meaning, listings
        self._events = {
            name: (kind, [_ListingReader(tracker, kind, each, mapping, met) for each in listings])
            for name, (kind, listings) in events.items()
        }

    def __call__(self, record: Record) -> list[Message]:
        record = self._tracker.tidy(record)
        if (name := as_id(self._find_name(record)[0], "type")) is None:
            raise missing("type", self._find_name.fields[0])
        if (known := self._events.get(fold(name))) is None:
            return Ignored(name)
        kind, readers = known
        details = self._tracker.details(record)
        lists, listed = readers[0](details, record)
        for read in readers[1:]:
            lists = lists or read(details, record)[0]
        if not lists and (listed or kind != "order"):
            if kind == "impression" and listed == []:
                return Ignored(f"{name} of an empty list")
            raise missing("item", readers[0].item_names)

        messages: list[Message] = []
        for (slot, decision), entries in lists.items() or [((None, None), {})]:
            message = self._message(kind, entries, details, record)
            message.slot, message.decision = slot, decision
            if messages and message.id:
                message.id = f"{message.id}/{len(messages)}"
            messages.append(message)
        return messages

    def _message(
        self, kind: EventType, entries: dict[str, _Entry], details: Record, record: Record
    ) -> Message:
        """Without an id, an event is known by its content, which includes its time."""
        user, ts, event_id = self._find_envelope(record)
        if user is None:
            (user,) = self._find_user(details)
        if (user := as_id(user, "user")) is None:
            raise missing("user", self._find_user.fields[0])
        message = Message(kind, user, ts=self._times.seconds(ts), id=as_id(event_id, "id"))
        if len(entries) == 1:
            ((message.item, only),) = entries.items()
            message.category, message.position = only.category, as_position(only.position)
        elif entries:
            message.items = [ListedItem(item, each.category) for item, each in entries.items()]
        if kind == "order":
            message.value = as_number(self._find_value(details, record)[0])
        if kind == "impression" and self._mapping.repeat_seconds:
            message.merge_within = self._mapping.repeat_seconds
        return message


def part(path: str) -> Callable[[Record], Record]:
    """For `Tracker.details`. A warehouse row has them among its other columns."""

    def details(record: Record) -> Record:
        found = as_list(find(record, (path,)))
        return found[0] if found and isinstance(found[0], dict) else record

    return details
