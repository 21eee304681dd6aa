"""How far a worker has come in one partition. It is written with every change to the state."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from clickloop.backends.store import Store
from clickloop.state.layout import FORMAT, decode_versioned, worker_shard


class Mark(NamedTuple):
    """The last copy taken in from one origin."""

    offset: int
    arrived: int


class Sent(NamedTuple):
    """The last record forwarded to one home partition: its offset here, and its copy's there."""

    offset: int
    copy_offset: int


class Gap(Struct):
    """Records are gone that were never counted. The partition waits for `clickloop resume`."""

    reason: str
    topic_id: str
    resume_from: int

    def notice(self, partition: int) -> str:
        return f"partition {partition} is halted: {self.reason}; `clickloop resume` goes on"


class Rebuild(Struct):
    """The partition is being read again, and up to `until` only these slots are counted."""

    slots: set[str]
    until: int
    start: int = 0  # the first offset that the topic still had


class SlotState(Struct):
    """A slot that has tables in this partition."""

    token: str = ""  # changes with its counts, so that readers know when to look
    newest: dict[str, int] = {}  # impression time, under each meaning of success
    most_items: int | None = None  # that can have been shown; it saves counting them


class Checkpoint(Struct):
    topic_id: str
    offset: int  # of the next record
    partition: int
    format: int = FORMAT
    clock: int = 0  # arrival time up to which the partition has been read
    horizon: int = 0  # arrival time before which no record is still to come, from anywhere
    last_stamp: int = 0  # the latest `ts` given to an event without one
    marks: dict[str, Mark] = {}  # by origin
    sent: dict[int, Sent] = {}  # by home partition
    slots: dict[str, SlotState] = {}
    notes: int = 0  # written so far, of the items that commits touched
    fates: dict[str, int] = {}  # how many records were counted, duplicates, rejected
    control_id: str = ""
    next_erasure: int = 0  # offset in the control topic
    restarts: dict[str, int] = {}  # by slot, the time of the last reset or rebuild carried out
    rebuild: Rebuild | None = None
    gap: Gap | None = None
    cuts: int = 0  # how often the log was cut back, so that offsets were used again
    missed: int = 0  # offsets that were gone before they could be read

    @property
    def origin(self) -> str:
        """What copies from this partition are marked with."""
        return f"{self.topic_id}/{self.partition}/{self.cuts}"

    def next_stamp(self, arrived: int) -> int:
        """A time for an undated event. A microsecond apart, they keep the order they came in."""
        self.last_stamp = max(arrived, self.last_stamp + 1)
        return self.last_stamp

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def decode_checkpoint(state: bytes) -> Checkpoint | None:
    return decode_versioned(state, Checkpoint, "the stored state") if state else None


def read_checkpoints(store: Store, worker: str, partitions: int) -> list[Checkpoint | None]:
    heads = store.heads([worker_shard(worker, partition) for partition in range(partitions)])
    return [decode_checkpoint(head.state) for head in heads]


def horizon(own: Checkpoint, peers: Sequence[Checkpoint | None]) -> int:
    """The arrival time before which no record can still reach this partition.

    Each peer, be it a partition of this topic or of an ingested one, may hold a record for it:
    either unread there, or forwarded and unread here.
    """
    earliest = own.clock
    for peer in peers:
        if peer is None:
            return 0
        sent, mark = peer.sent.get(own.partition), own.marks.get(peer.origin, Mark(-1, 0))
        in_flight = sent and mark.offset < sent.offset and own.offset <= sent.copy_offset
        earliest = min(earliest, mark.arrived if in_flight else peer.clock)
    return earliest
