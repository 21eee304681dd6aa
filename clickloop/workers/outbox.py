"""What a batch sends to the log before its offset may move: copies, and dead letters."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

import msgspec
from msgspec import Struct

from clickloop.state.checkpoint import Checkpoint, Sent
from clickloop.state.dead_letters import DeadLetter, Origin, write_dead_letters
from clickloop.state.deployment import Deployment

COPIES_KEY = b"\xffcopies"  # not UTF-8, so no user id is equal to it
_BUNDLE_BYTES = 300_000  # with the largest event on top, still under Kafka's 1 MB


class Copy(Struct, array_like=True, gc=False):
    """An event that arrived somewhere else, with its offset and times there."""

    offset: int
    arrived: int
    default_ts: int
    event: bytes


class Bundle(Struct):
    """Copies from one origin, in order. One record, so that none can overtake another."""

    origin: str
    copies: list[Copy]


class Outbox:
    def __init__(
        self, deployment: Deployment, topic: str, checkpoint: Checkpoint, format_name: str
    ) -> None:
        self.copies: defaultdict[int, list[Copy]] = defaultdict(list)  # by home partition
        self.rejected: list[DeadLetter] = []
        self._deployment = deployment
        self._topic = topic
        self._checkpoint = checkpoint
        self._format = format_name

    def reject(self, reason: str, offset: int, record: bytes) -> None:
        origin = Origin(self._topic, self._checkpoint.partition, offset)
        self.rejected.append(DeadLetter.of(reason, origin, record, self._format))

    def forward(self) -> None:
        """Send the copies home. A bundle leaves only once the one before it is acknowledged."""
        log, topic = self._deployment.log, self._deployment.topics.events
        for wave in zip_longest(*map(_bundled, self.copies.values())):
            bundles = {home: each for home, each in zip(self.copies, wave, strict=True) if each}
            letters = [
                (home, COPIES_KEY, msgspec.msgpack.encode(Bundle(self._checkpoint.origin, copies)))
                for home, copies in bundles.items()
            ]
            for home, offset in zip(bundles, log.append(topic, letters), strict=True):
                self._checkpoint.sent[home] = Sent(bundles[home][-1].offset, offset)

    def send_dead_letters(self) -> None:
        write_dead_letters(self._deployment, self._checkpoint.topic_id, self.rejected)


def _bundled(copies: list[Copy]) -> Iterator[list[Copy]]:
    start = size = 0
    for end, copy in enumerate(copies, 1):
        size += len(copy.event) + 60
        if size >= _BUNDLE_BYTES or end == len(copies):
            yield copies[start:end]
            start, size = end, 0
