"""The names of topics, shards, tables and fields, and the version of the stored format."""

from hashlib import blake2b
from typing import Literal, NamedTuple, TypeVar

import msgspec

from clickloop.errors import BadInput

FORMAT = 2
_Stored = TypeVar("_Stored")
_USER_HASHER = blake2b(digest_size=14)

Worker = Literal["bandit", "deers"]

OPEN = "open"  # user key -> ledger
REPLAYS = "replays"  # the name of a replay -> the number of its last event taken in
REPLAYS_IN_REBUILD = "replays-in-rebuild"
TOUCHES = "touches"  # a ring of notes on the last commits
SUCCESSES = b"successes:"
FAILURES = b"failures:"


class Topics(NamedTuple):
    events: str
    control: str
    dead_letters: str
    decisions: str

    @classmethod
    def of(cls, name: str) -> "Topics":
        return cls(f"{name}.events", f"{name}.control", f"{name}.dead-letter", f"{name}.decisions")


class Series(NamedTuple):
    """A slot's counts under one meaning of success."""

    slot: str
    meaning: str

    @property
    def counts(self) -> str:
        """`successes:ITEM` and `failures:ITEM`, for all time."""
        return f"counts:{self.meaning}:{self.slot}"

    @property
    def delays(self) -> str:
        """Delay bin -> successes."""
        return f"delays:{self.meaning}:{self.slot}"

    @property
    def buckets(self) -> str:
        """`TIER:NUMBER` of each bucket -> a token that changes with it."""
        return f"buckets:{self.meaning}:{self.slot}"

    def sources(self, hour: int) -> str:
        """`successes:SOURCE:GROUP` and `failures:SOURCE:GROUP`, for the impressions of one hour."""
        return f"sources:{hour}:{self.meaning}:{self.slot}"

    def bucket(self, tier: str, number: int) -> str:
        """Like `counts`, for the impressions of one minute or hour."""
        return f"{tier}:{number}:{self.meaning}:{self.slot}"


def shown(slot: str) -> str:
    """Item -> the minute of its latest impression."""
    return f"shown:{slot}"


def categories(slot: str) -> str:
    """Item -> the category that an event last gave it."""
    return f"categories:{slot}"


def histories(slot: str) -> str:
    """User key -> the history of the impressions that have left the ledger."""
    return f"history:{slot}"


def lexicon(slot: str) -> str:
    """The item ids that those histories hold as numbers."""
    return f"lexicon:{slot}"


def replay(slot: str) -> str:
    """User key -> trail."""
    return f"replay:{slot}"


def ingest_worker(topic: str) -> str:
    return f"ingest.{topic}"


def worker_shard(worker: str, partition: int) -> str:
    return f"{worker}:{partition}"


def model_shard(slot: str) -> str:
    return f"models:{blake2b(slot.encode(), digest_size=8).hexdigest()}"


def user_key(user: str) -> bytes:
    """Of fixed size, and it keeps user ids out of the store and the control topic."""
    hasher = _USER_HASHER.copy()  # quicker than making one
    hasher.update(user.encode())
    return hasher.digest()


def refuse_newer(stored_format: int, what: str) -> None:
    if stored_format > FORMAT:
        raise BadInput(f"{what} has format {stored_format}, newer than {FORMAT}: upgrade clickloop")


class _Versioned(msgspec.Struct):
    format: int


def decode_versioned(state: bytes, kind: type[_Stored], what: str) -> _Stored:
    refuse_newer(msgspec.json.decode(state, type=_Versioned).format, what)
    return msgspec.json.decode(state, type=kind)
