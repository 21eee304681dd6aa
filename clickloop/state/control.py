"""The control topic: everything that is not an event, kept where it outlasts the store."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from clickloop.backends.log import Log, Record
from clickloop.clock import MILLISECOND
from clickloop.errors import BadInput
from clickloop.models.catalogue import Catalogue
from clickloop.models.rulebook import Edition, Rulebook
from clickloop.settings import Settings, decode_duration
from clickloop.state.layout import FORMAT, refuse_newer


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
    | Reset
    | Recount
    | Version
    | Pin
    | Source
    | Erasure
)
_decode = msgspec.json.Decoder(_Any, dec_hook=decode_duration).decode
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Control:
    """The control topic as read so far. Hold `lock` to iterate while another thread refreshes."""

    def __init__(self, log: Log, topic: str, settings: Settings, with_items: bool) -> None:
        """Without items, it is quicker to read, and knows only which slots have any."""
        self.id = log.identify(topic).id
        self.offset = 0
        self.homes = 0
        self.rulebook = Rulebook(Edition.of(settings))
        self.has_rules = False
        self.stocked: set[str] = set()  # slots, or `EVERY_SLOT`
        self._catalogue = Catalogue() if with_items else None
        self.erased: dict[bytes, Erased] = {}
        self.erasures: defaultdict[int, list[Erased]] = defaultdict(list)  # by home, in order
        self.recounts: dict[str, int] = {}
        self.versions: dict[str, int] = {}
        self.pins: dict[str, int | None] = {}
        self.sources: dict[str, Source] = {}  # replaced, never changed
        self.lock = threading.Lock()
        self._log = log
        self._topic = topic

    @property
    def catalogue(self) -> Catalogue:
        assert self._catalogue, "opened without items"
        return self._catalogue

    @property
    def resets(self) -> dict[str, int]:
        return self.rulebook.resets

    def refresh(self) -> None:
        """Read up to the end, so that every entry appended before this call has taken effect."""
        (end,) = self._log.ends(self._topic, 1)
        if end == self.offset:
            return
        if self._log.identify(self._topic).id != self.id:
            raise BadInput(f"the topic {self._topic} was made anew: restart every role")
        records = list(self._log.read(self._topic, 0, self.offset, end))
        with self.lock:
            for record in records:
                if record.offset >= self.offset:
                    self._apply(record)
            self.offset = max(self.offset, end)

    def append(self, entries: Iterable[Entry]) -> None:
        letters = [(0, _encode((type(e).__name__, *e.subject)), _encode(e)) for e in entries]
        self._log.append(self._topic, letters)
        self.refresh()

    def erased_since(self, key: bytes, offset: int) -> bool:
        """Whether that user has an erasure which whoever stands at `offset` has not seen."""
        erasure = self.erased.get(key)
        return erasure is not None and erasure.offset >= offset

    def restarts(self) -> dict[str, int]:
        """When each slot was last reset or sent to be rebuilt."""
        slots = self.resets.keys() | self.recounts.keys()
        return {slot: max(self.resets.get(slot, 0), self.recounts.get(slot, 0)) for slot in slots}

    def _apply(self, record: Record) -> None:
        try:
            entry = _decode(record.value)
        except msgspec.DecodeError as error:
            raise BadInput(
                f"offset {record.offset} of {self._topic} is foreign or from a newer clickloop:"
                f" {error}"
            ) from None
        if isinstance(entry, ItemEntry):
            self.stocked.add(entry.slot)
            if self._catalogue:
                _edit(self._catalogue, entry)
            return
        # Kafka's times are whole milliseconds, and an event of the same one may have come first.
        until = record.arrived // MILLISECOND * MILLISECOND + MILLISECOND - 1
        match entry:
            case Founding(homes, stored_format):
                refuse_newer(stored_format, f"the topic {self._topic}")
                self.homes = self.homes or homes
            case NewRules(edition) if self.has_rules:
                self.rulebook.add(edition, record.offset, record.arrived)
            case NewRules(edition):
                first = Rulebook(edition, record.offset)
                first.resets = self.resets
                self.rulebook, self.has_rules = first, True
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


def _edit(catalogue: Catalogue, entry: ItemEntry) -> None:
    match entry:
        case Listing():
            catalogue.add(entry.slot, entry.item)
        case Activity():
            catalogue.set_active(entry.slot, entry.item, entry.active)
        case Category():
            catalogue.categorise(entry.slot, entry.item, entry.category)
        case Worth():
            catalogue.price(entry.slot, entry.item, entry.value)
