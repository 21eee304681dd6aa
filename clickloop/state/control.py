"""The control topic: everything that is not an event, kept where it outlasts the store.

Edits of items have a topic of their own, as they are many and most roles need none of them.
"""

import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from clickloop.backends.log import Batch, Log, Record
from clickloop.clock import MILLISECOND
from clickloop.errors import BadInput
from clickloop.models.catalogue import Catalogue
from clickloop.models.rulebook import Edition, Rulebook
from clickloop.settings import Settings, decode_duration
from clickloop.state.layout import FORMAT, Topics, refuse_newer


class Entry(Struct, tag=str.lower):
    @property
    def subject(self) -> tuple[object, ...]:
        """Compaction keeps the last entry of each kind on each subject."""
        return ()


class Founding(Entry):
    homes: int  # the partition count that user ids are hashed over, for good
    format: int = FORMAT


class NewRules(Entry):
    edition: Edition

    @property
    def subject(self) -> tuple[object, ...]:
        return (secrets.token_hex(8),)  # a rebuild needs every edition


class SlotEntry(Entry):
    slot: str

    @property
    def subject(self) -> tuple[object, ...]:
        return (self.slot,)


class ItemEntry(SlotEntry):
    item: str

    @property
    def subject(self) -> tuple[object, ...]:
        return self.slot, self.item


class Listing(ItemEntry):
    """The item is put up to be served."""


class Activity(ItemEntry):
    active: bool


class Category(ItemEntry):
    category: str


class Worth(ItemEntry):
    value: float


class Edited(SlotEntry):
    """The catalogue topic has new entries for the slot."""


class Reset(SlotEntry):
    """Forget the slot's impressions so far."""


class Recount(SlotEntry):
    """Count the slot again from the events topic, under the current rules."""


class Version(SlotEntry):
    """A model version is taken, whether or not the store still has it."""

    version: int


class Pin(SlotEntry):
    version: int | None


class Source(Entry):
    """A topic that is ingested; with 0 partitions, no longer. Nothing expires ahead of it."""

    topic: str
    partitions: int
    since: int

    @property
    def subject(self) -> tuple[object, ...]:
        return (self.topic,)


class Erasure(Entry):
    user_key: bytes
    home: int

    @property
    def subject(self) -> tuple[object, ...]:
        return (secrets.token_hex(8),)  # a rebuild needs every one of a user's erasures


class Erased(NamedTuple):
    offset: int
    until: int  # events that arrived by then are erased
    user_key: bytes
    times: tuple[int, ...]  # `until` of this erasure and of the user's earlier ones


_Any = (
    Founding
    | NewRules
    | Listing
    | Activity
    | Category
    | Worth
    | Edited
    | Reset
    | Recount
    | Version
    | Pin
    | Source
    | Erasure
)
_decode = msgspec.json.Decoder(_Any, dec_hook=decode_duration).decode
_encode = msgspec.json.Encoder(enc_hook=str).encode


class _Journal:
    """A compacted topic of entries, and how far it has been taken in."""

    def __init__(self, log: Log, topic: str) -> None:
        self.id = log.identify(topic).id
        self.offset = 0
        self.topic = topic
        self._log = log

    def append(self, entries: Iterable[Entry]) -> None:
        letters = [(0, _encode((type(e).__name__, *e.subject)), _encode(e)) for e in entries]
        self._log.append(self.topic, letters)

    def unread(self) -> Batch:
        start, (end,) = self.offset, self._log.ends(self.topic, 1)
        if end == start:
            return Batch(start, end, [])
        if self._log.identify(self.topic).id != self.id:
            raise BadInput(f"the topic {self.topic} was made anew: restart every role")
        return Batch(start, end, list(self._log.read(self.topic, 0, start, end)))

    def take(self, batch: Batch, apply: Callable[[Entry, Record], None]) -> None:
        """Apply those of its entries that no other thread has applied meanwhile."""
        for record in batch.records:
            if record.offset >= self.offset:
                apply(self._entry(record), record)
        self.offset = max(self.offset, batch.end)

    def _entry(self, record: Record) -> Entry:
        try:
            entry: Entry = _decode(record.value)
        except msgspec.DecodeError as error:
            raise BadInput(
                f"offset {record.offset} of {self.topic} is foreign or from a newer clickloop:"
                f" {error}"
            ) from None
        return entry


class Control:
    """The control topic as read so far. Hold `lock` to iterate while another thread refreshes."""

    def __init__(self, log: Log, topics: Topics, settings: Settings, with_catalogue: bool) -> None:
        self._orders = _Journal(log, topics.control)
        self._edits = _Journal(log, topics.catalogue) if with_catalogue else None
        self.id = self._orders.id
        self.homes = 0
        self.rulebook = Rulebook(Edition.of(settings))
        self.has_rules = False
        self.catalogue = Catalogue()  # without its topic, it knows only which slots have items
        self.erased: dict[bytes, Erased] = {}
        self.erasures: defaultdict[int, list[Erased]] = defaultdict(list)  # by home, in order
        self.recounts: dict[str, int] = {}
        self.versions: dict[str, int] = {}
        self.pins: dict[str, int | None] = {}
        self.sources: dict[str, Source] = {}  # replaced, never changed
        self.lock = threading.Lock()

    @property
    def offset(self) -> int:
        return self._orders.offset

    @property
    def resets(self) -> dict[str, int]:
        return self.rulebook.resets

    def refresh(self) -> None:
        """Read up to the end, so that every entry appended before this call has taken effect."""
        orders = self._orders.unread()
        if orders.end == orders.start:
            return
        edits = self._edits.unread() if self._edits else None
        with self.lock:
            self._orders.take(orders, self._apply)
            if self._edits and edits:
                self._edits.take(edits, self._edit)

    def append(self, entries: Iterable[Entry]) -> None:
        self._orders.append(entries)
        self.refresh()

    def edit(self, slot: str, entries: Iterable[ItemEntry]) -> None:
        """Readers watch only the control topic, so the edits are announced there."""
        assert self._edits, "opened without the catalogue"
        self._edits.append(entries)
        self.append([Edited(slot)])

    def erased_since(self, key: bytes, offset: int) -> bool:
        """Whether that user has an erasure which whoever stands at `offset` has not seen."""
        erasure = self.erased.get(key)
        return erasure is not None and erasure.offset >= offset

    def restarts(self) -> dict[str, int]:
        """When each slot was last reset or sent to be rebuilt."""
        slots = self.resets.keys() | self.recounts.keys()
        return {slot: max(self.resets.get(slot, 0), self.recounts.get(slot, 0)) for slot in slots}

    def _apply(self, entry: Entry, record: Record) -> None:
        # Kafka's times are whole milliseconds, and an event of the same one may have come first.
        until = record.arrived // MILLISECOND * MILLISECOND + MILLISECOND - 1
        match entry:
            case Founding(homes, stored_format):
                refuse_newer(stored_format, f"the topic {self._orders.topic}")
                self.homes = self.homes or homes
            case NewRules(edition) if self.has_rules:
                self.rulebook.add(edition, record.offset, record.arrived)
            case NewRules(edition):
                first = Rulebook(edition, record.offset)
                first.resets = self.resets
                self.rulebook, self.has_rules = first, True
            case ItemEntry():  # where format 1 kept them
                self._edit(entry, record)
            case Edited(slot):
                self.catalogue.open(slot)
            case Reset(slot):
                self.resets[slot] = until
            case Recount(slot):
                self.recounts[slot] = until
                self.rulebook.backdate(slot, self.rulebook.current_number)
            case Version(slot, version):
                self.versions[slot] = max(version, self.versions.get(slot, 0))
            case Pin(slot, version):
                self.pins[slot] = version
            case Source():
                sources = self.sources | {entry.topic: entry}
                self.sources = {topic: each for topic, each in sources.items() if each.partitions}
            case Erasure(key, home):
                earlier = self.erased[key].times if key in self.erased else ()
                self.erased[key] = Erased(record.offset, until, key, (*earlier, until))
                self.erasures[home].append(self.erased[key])

    def _edit(self, entry: Entry, _: Record) -> None:
        match entry:
            case Listing(slot, item):
                self.catalogue.add(slot, item)
            case Activity(slot, item, active):
                self.catalogue.set_active(slot, item, active)
            case Category(slot, item, category):
                self.catalogue.categorise(slot, item, category)
            case Worth(slot, item, value):
                self.catalogue.price(slot, item, value)
