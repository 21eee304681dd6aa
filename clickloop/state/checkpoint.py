"""How far a worker has come in one partition. It is written with every change to the state."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from clickloop.backends.store import Store
from clickloop.state.layout import FORMAT, Worker, decode_versioned, worker_shard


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


class SlotState(Struct):
    """A slot that has tables in this partition."""

    token: str = ""  # changes with its counts, so that readers know when to look
    newest: dict[str, int] = {}  # impression time, under each meaning of success


class Checkpoint(Struct):
    topic_id: str
    offset: int  # of the next record
    format: int = FORMAT
    clock: int = 0  # arrival time up to which the partition has been read
    horizon: int = 0  # arrival time before which no record is still to come, from anywhere
    last_stamp: int = 0  # the latest `ts` given to an event without one
    marks: dict[str, Mark] = {}  # by origin
    sent: dict[int, Sent] = {}  # by home partition
    slots: dict[str, SlotState] = {}
    fates: dict[str, int] = {}  # how many records were counted, duplicates, rejected
    control_id: str = ""
    next_erasure: int = 0  # offset in the control topic
    restarts: dict[str, int] = {}  # by slot, the time of the last reset or rebuild carried out
    rebuild: Rebuild | None = None
    gap: Gap | None = None
    missed: int = 0  # offsets that were gone before they could be read

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


def decode_checkpoint(state: bytes) -> Checkpoint | None:
    return decode_versioned(state, Checkpoint, "the stored state") if state else None


def read_checkpoints(store: Store, worker: Worker, partitions: int) -> list[Checkpoint | None]:
    heads = store.heads([worker_shard(worker, partition) for partition in range(partitions)])
    return [decode_checkpoint(head.state) for head in heads]


def origin_name(topic_id: str, partition: int) -> str:
    return f"{topic_id}/{partition}"


def horizon(partition: int, own: Checkpoint, peers: Sequence[Checkpoint | None]) -> int:
    """The arrival time before which no record can still reach this partition.

    Any other partition may hold a stray for it, either unread there or forwarded and unread here.
    """
    earliest = own.clock
    for number, peer in enumerate(peers):
        if number == partition:
            continue
        if peer is None or peer.topic_id != own.topic_id:
            return 0
        sent = peer.sent.get(partition)
        mark = own.marks.get(origin_name(own.topic_id, number), Mark(-1, 0))
        in_flight = sent and mark.offset < sent.offset and own.offset <= sent.copy_offset
        earliest = min(earliest, mark.arrived if in_flight else peer.clock)
    return earliest
