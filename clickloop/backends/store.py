"""The store: tables of fields, grouped into shards that change atomically.

Every call may block, and raises `Unavailable` when the server does not answer or is full.
A `Store` may be shared between threads. A table without fields does not exist.
"""

import secrets
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

Fields = dict[bytes, bytes]
Address = tuple[str, str]  # shard, table
Wanted = Mapping[str, Sequence[bytes]]  # fields, by table
Found = dict[str, list[bytes | None]]


class Superseded(Exception):
    """The shard is no longer at the revision that the writer read. Nothing was written."""


class Head(NamedTuple):
    """A shard's revision token, and the state written with it. Both are empty in a new shard."""

    revision: bytes
    state: bytes


@dataclass
class Write:
    """Changes to one shard's tables, applied in the order of these fields."""

    drop: list[str] = field(default_factory=list)
    delete: defaultdict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    put: defaultdict[str, Fields] = field(default_factory=lambda: defaultdict(dict))
    add: defaultdict[str, Counter[bytes]] = field(default_factory=lambda: defaultdict(Counter))
    at_least: defaultdict[str, dict[bytes, int]] = field(default_factory=lambda: defaultdict(dict))
    # Tables whose values may total so many bytes: those put longest ago make room. A table that
    # is capped in one write must be capped in every write that puts to it.
    caps: dict[str, int] = field(default_factory=dict)


class Store(Protocol):
    def heads(self, shards: Sequence[str]) -> list[Head]: ...

    def commit(self, shard: str, revision: bytes, state: bytes, write: Write) -> bytes:
        """Apply all of it or none, and return the new revision. Raises `Superseded`."""

    def get(self, shard: str, wanted: Wanted) -> Found:
        """Those fields of those tables, as of one moment. Numbers come as decimal text."""
        return self.get_each([(shard, wanted)])[0]

    def get_each(self, asks: Sequence[tuple[str, Wanted]]) -> list[Found]:
        """`get` for several shards, at the cost of one call."""

    async def get_each_async(self, asks: Sequence[tuple[str, Wanted]]) -> list[Found]:
        """For one event loop, which it must not keep waiting for a server."""
        return self.get_each(asks)

    def read(self, tables: Sequence[Address]) -> list[Fields]:
        """Whole tables. A large one is read in parts, between which it may change."""

    def scan(self, shard: str, table: str, cursor: bytes, count: int) -> tuple[bytes, Fields]:
        """About `count` more fields. A pass starts and ends with an empty cursor."""

    def sizes(self, tables: Sequence[Address]) -> list[int]:
        """How many fields each has."""

    def memory(self) -> tuple[int, int]:
        """Bytes in use, and the limit (0 for none), of the server that is nearest to its limit."""

    def close(self) -> None: ...


def new_revision() -> bytes:
    """Random, not counted: a store that lost its last writes must never repeat a revision."""
    return secrets.token_hex(12).encode()
