"""The log: ordered, durable records in partitioned topics.

Every call may block, and raises `Unavailable` when the server does not answer in a few seconds.
A `Log` may be shared between threads; a `Subscription` may not.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct


class Topic(NamedTuple):
    name: str
    partitions: int
    retention: int | None  # None: compacted, which keeps the last record of each key


class Record(Struct, gc=False):
    offset: int
    arrived: int  # the log's append time
    key: bytes | None
    value: bytes


class Identity(NamedTuple):
    """A topic that was deleted and made again has another id."""

    id: str
    partitions: int


class Retention(NamedTuple):
    """None is no limit."""

    span: int | None
    size: int | None  # bytes of one partition


class Batch(NamedTuple):
    """Every committed record from `start` up to `end`. Offsets may have holes."""

    start: int
    end: int
    records: list[Record]


Letter = tuple[int, bytes, bytes]  # partition, key, value


class Subscription(Protocol):
    """A share of a topic's partitions. A partition yields nothing until it is given a position."""

    def poll(self, timeout: float) -> dict[int, Batch]:
        """What follows each position, waiting up to `timeout` seconds for there to be any."""

    def positions(self) -> dict[int, int | None]:
        """Each partition that is ours, with None after a rebalance or an offset out of range."""

    def seek(self, partition: int, offset: int | None) -> None:
        """Give a partition a position, or with None take it away."""

    def announce(self, offsets: Mapping[int, int]) -> None:
        """Show progress to lag tools, without waiting. Nothing here reads it back."""

    def close(self) -> None: ...


class Log(Protocol):
    def create(self, topics: Sequence[Topic]) -> None:
        """Make those that do not exist."""

    def identify(self, topic: str) -> Identity:
        """Raises `NoSuchTopic`."""

    def retention(self, topic: str) -> Retention: ...

    def starts(self, topic: str, partitions: int) -> list[int]:
        """The first offset that each partition retains."""

    def ends(self, topic: str, partitions: int) -> list[int]:
        """The offset that each partition's next record will get."""

    def append(self, topic: str, letters: Sequence[Letter]) -> list[int]:
        """Return the offsets once all are durable. After an error, any of them may be there."""

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Record]:
        """The retained records from `start` up to `end`."""

    def subscribe(self, topic: str, group: str) -> Subscription: ...

    def close(self) -> None: ...
