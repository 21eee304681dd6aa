"""Records that could not be counted, with their reasons."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Struct
from xxhash import xxh32_hexdigest

from clickloop.events import UNDECODABLE
from clickloop.state.deployment import Deployment

_QUOTED_BYTES = 100_000


class Origin(Struct):
    topic: str
    partition: int
    offset: int


class DeadLetter(Struct):
    reason: str
    origin: Origin
    record: str  # bytes that are not UTF-8 are escaped, and a very long record is cut
    format: str

    @classmethod
    def of(cls, reason: str, origin: Origin, record: bytes, format_name: str) -> "DeadLetter":
        quoted = record[:_QUOTED_BYTES].decode(errors="backslashreplace")
        return cls(reason[:300], origin, quoted, format_name)

    def key(self, topic_id: str) -> bytes:
        """The same if the letter is written again. The events of a bundle share their offset."""
        content = xxh32_hexdigest(self.record.encode())
        return f"{topic_id}/{self.origin.partition}/{self.origin.offset}/{content}".encode()


class Kept(NamedTuple):
    key: bytes
    written: int
    letter: DeadLetter


def write_dead_letters(
    deployment: Deployment, topic_id: str, letters: Sequence[DeadLetter]
) -> None:
    if records := [(0, each.key(topic_id), msgspec.json.encode(each)) for each in letters]:
        deployment.log.append(deployment.topics.dead_letters, records)


def read_dead_letters(deployment: Deployment) -> Iterator[Kept]:
    """Each once, oldest first."""
    log, topic, seen = deployment.log, deployment.topics.dead_letters, set()
    for record in log.read(topic, 0, 0, log.ends(topic, 1)[0]):
        if record.key and record.key not in seen:
            seen.add(record.key)
            with suppress(*UNDECODABLE):
                letter = msgspec.json.decode(record.value, type=DeadLetter)
                yield Kept(record.key, record.arrived, letter)
