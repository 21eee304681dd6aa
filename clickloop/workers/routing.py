"""Sort a partition's records into events for this partition, strays for others, and rejects."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

import msgspec
from msgspec import Struct

from clickloop import clock
from clickloop.backends.log import Record
from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE, Event, decode_event
from clickloop.state.checkpoint import Checkpoint, Mark, Sent, origin_name
from clickloop.state.deployment import Deployment

COPIES_KEY = b"\xffcopies"  # not UTF-8, so no user id is equal to it
_BUNDLE_BYTES = 300_000  # with the largest event on top, still under Kafka's 1 MB
_QUOTED_BYTES = 100_000


class Copy(Struct, array_like=True, gc=False):
    """An event that arrived in another partition, with its offset and times there."""

    offset: int
    arrived: int
    default_ts: int
    event: msgspec.Raw


class Bundle(Struct):
    """Copies from one origin, in order. One record, so that none can overtake another."""

    origin: str
    copies: list[Copy]


class Origin(Struct):
    topic: str
    partition: int
    offset: int


class DeadLetter(Struct):
    reason: str
    origin: Origin
    record: str  # bytes that are not UTF-8 are escaped, and a very long record is cut


_decode_bundle = msgspec.json.Decoder(Bundle).decode


class Router:
    """Sorts one batch, and moves the checkpoint's clock and marks along."""

    def __init__(self, deployment: Deployment, partition: int, checkpoint: Checkpoint) -> None:
        self.events: list[Event] = []
        self.rejected: list[DeadLetter] = []
        self.forwarded: list[Event] = []
        self._deployment = deployment
        self._partition = partition
        self._checkpoint = checkpoint
        self._origin = origin_name(checkpoint.topic_id, partition)
        self._strays: defaultdict[int, list[Copy]] = defaultdict(list)
        self._sources: dict[int, tuple[int, bytes | msgspec.Raw]] = {}  # by id of the event

    def sort(self, records: list[Record]) -> None:
        checkpoint, now = self._checkpoint, clock.now()
        for record in records:
            # Only records from before the topic kept append times can be undated or far ahead.
            arrived = record.arrived if 0 < record.arrived < now + clock.HOUR else now
            if arrived > checkpoint.clock:
                checkpoint.clock = arrived
            try:
                if record.key == COPIES_KEY:
                    self._unbundle(record)
                else:
                    self._take(record, arrived)
            except (BadInput, *UNDECODABLE) as error:
                self._reject(str(error), record.offset, record.value)

    def refuse(self, event: Event, reason: str) -> None:
        """Turn one of `events` into a dead letter after all."""
        self._reject(reason, *self._sources[id(event)])

    def forward(self) -> None:
        """Send the strays home. A bundle leaves only once the one before it is acknowledged."""
        log, topic = self._deployment.log, self._deployment.topics.events
        for wave in zip_longest(*map(_bundled, self._strays.values())):
            bundles = {home: each for home, each in zip(self._strays, wave, strict=True) if each}
            letters = [
                (home, COPIES_KEY, msgspec.json.encode(Bundle(self._origin, copies)))
                for home, copies in bundles.items()
            ]
            for home, offset in zip(bundles, log.append(topic, letters), strict=True):
                self._checkpoint.sent[home] = Sent(bundles[home][-1].offset, offset)

    def send_dead_letters(self) -> None:
        letters = [
            (0, f"{self._origin}/{each.origin.offset}".encode(), msgspec.json.encode(each))
            for each in self.rejected
        ]
        if letters:
            self._deployment.log.append(self._deployment.topics.dead_letters, letters)

    def _take(self, record: Record, arrived: int) -> None:
        event = decode_event(record.value)
        checkpoint = self._checkpoint
        if not event.ts:  # a microsecond apart, undated events keep the order that they came in
            checkpoint.last_stamp = max(arrived, checkpoint.last_stamp + 1)
        event.stamp(self._origin, record.offset, arrived, checkpoint.last_stamp)
        home = self._deployment.home(event.user)
        if home == self._partition:
            self._accept(event, record.offset, record.value)
        else:
            self.forwarded.append(event)
            copy = Copy(record.offset, arrived, checkpoint.last_stamp, msgspec.Raw(record.value))
            self._strays[home].append(copy)

    def _unbundle(self, record: Record) -> None:
        bundle, marks = _decode_bundle(record.value), self._checkpoint.marks
        for copy in bundle.copies:
            if bundle.origin not in marks or copy.offset > marks[bundle.origin].offset:
                marks[bundle.origin] = Mark(copy.offset, copy.arrived)
                event = decode_event(copy.event)
                event.stamp(bundle.origin, copy.offset, copy.arrived, copy.default_ts)
                self._accept(event, record.offset, copy.event)

    def _accept(self, event: Event, offset: int, source: bytes | msgspec.Raw) -> None:
        self.events.append(event)
        self._sources[id(event)] = offset, source

    def _reject(self, reason: str, offset: int, source: bytes | msgspec.Raw) -> None:
        origin = Origin(self._deployment.topics.events, self._partition, offset)
        quoted = bytes(source)[:_QUOTED_BYTES].decode(errors="backslashreplace")
        self.rejected.append(DeadLetter(reason, origin, quoted))


def _bundled(copies: list[Copy]) -> Iterator[list[Copy]]:
    start = size = 0
    for end, copy in enumerate(copies, 1):
        size += len(copy.event) + 60
        if size >= _BUNDLE_BYTES or end == len(copies):
            yield copies[start:end]
            start, size = end, 0
