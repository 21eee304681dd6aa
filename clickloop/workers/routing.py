"""Sort a partition's records into events for this partition, strays for others, and rejects."""

from functools import cached_property

import msgspec

from clickloop import clock
from clickloop.backends.log import Record
from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE, Event, decode_event
from clickloop.state.checkpoint import Checkpoint, Mark
from clickloop.state.deployment import Deployment, home_of
from clickloop.workers.outbox import COPIES_KEY, Bundle, Copy, Outbox

_decode_bundle = msgspec.msgpack.Decoder(Bundle).decode


class Router:
    """Sorts one batch, and moves the checkpoint's clock and marks along."""

    def __init__(self, deployment: Deployment, checkpoint: Checkpoint) -> None:
        self.events: list[Event] = []
        self.forwarded: list[Event] = []
        self.outbox = Outbox(deployment, deployment.topics.events, checkpoint, "native")
        self._homes = deployment.control.homes
        self._checkpoint = checkpoint
        self._origin = checkpoint.origin
        self._sources: list[Record] = []  # of `events`

    def sort(self, records: list[Record]) -> None:
        checkpoint, now = self._checkpoint, clock.now()
        latest = now + clock.HOUR
        for record in records:
            # Only records from before the topic kept append times can be undated or far ahead.
            arrived = record.arrived if 0 < record.arrived < latest else now
            if arrived > checkpoint.clock:
                checkpoint.clock = arrived
            try:
                if record.key == COPIES_KEY:
                    self._unbundle(record)
                else:
                    self._take(record, arrived)
            except (BadInput, *UNDECODABLE) as error:
                self.outbox.reject(str(error), record.offset, record.value)

    def refuse(self, event: Event, reason: str) -> None:
        """Turn one of `events` into a dead letter after all."""
        source = self._source_by_id[id(event)]
        self.outbox.reject(reason, source.offset, source.value)

    @cached_property
    def _source_by_id(self) -> dict[int, Record]:
        return dict(zip(map(id, self.events), self._sources, strict=True))

    def _take(self, record: Record, arrived: int) -> None:
        event = decode_event(record.value)
        checkpoint = self._checkpoint
        default_ts = event.ts or checkpoint.next_stamp(arrived)
        event.stamp(self._origin, record.offset, arrived, default_ts)
        home = home_of(event.user, self._homes)
        if home == checkpoint.partition:
            self.events.append(event)
            self._sources.append(record)
        else:
            self.forwarded.append(event)
            copy = Copy(record.offset, arrived, default_ts, record.value)
            self.outbox.copies[home].append(copy)

    def _unbundle(self, record: Record) -> None:
        bundle, marks = _decode_bundle(record.value), self._checkpoint.marks
        for copy in bundle.copies:
            if bundle.origin not in marks or copy.offset > marks[bundle.origin].offset:
                marks[bundle.origin] = Mark(copy.offset, copy.arrived)
                try:
                    event = decode_event(copy.event)
                    event.stamp(bundle.origin, copy.offset, copy.arrived, copy.default_ts)
                except BadInput as error:
                    self.outbox.reject(str(error), record.offset, copy.event)
                else:
                    self.events.append(event)
                    self._sources.append(Record(record.offset, copy.arrived, None, copy.event))
