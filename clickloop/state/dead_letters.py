"""Records that could not be counted, with their reasons."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct
from xxhash import xxh32_hexdigest

from clickloop.events import UNDECODABLE
from clickloop.state.deployment import Deployment


class Origin(Struct):
    topic: str
    partition: int
    offset: int


class DeadLetter(Struct):
    reason: str
    origin: Origin
    record: str  # bytes that are not UTF-8 are escaped, and a very long record is cut
    format: str

    def key(self, topic_id: str) -> bytes:
        """The same if the letter is written again. The events of a bundle share their offset."""
        content = xxh32_hexdigest(self.record.encode())
        return f"{topic_id}/{self.origin.partition}/{self.origin.offset}/{content}".encode()


class Kept(NamedTuple):
    key: bytes
    written: int
    letter: DeadLetter


def read_dead_letters(deployment: Deployment) -> Iterator[Kept]:
    """Each once, oldest first."""
    log, topic, seen = deployment.log, deployment.topics.dead_letters, set()
    for record in log.read(topic, 0, 0, log.ends(topic, 1)[0]):
        if record.key and record.key not in seen:
            seen.add(record.key)
            with suppress(*UNDECODABLE):
                letter = msgspec.json.decode(record.value, type=DeadLetter)
                yield Kept(record.key, record.arrived, letter)
