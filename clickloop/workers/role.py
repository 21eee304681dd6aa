"""What the bandit worker and the DEERS worker each add to the shared loop."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from clickloop.backends.store import Write
from clickloop.events import Event
from clickloop.models.attribution import Changes
from clickloop.state.checkpoint import Checkpoint
from clickloop.state.layout import Worker
from clickloop.state.lexicon import Lexicons

Refuse = Callable[[Event, str], None]


@dataclass
class Turn:
    """One commit in the making."""

    shard: str
    checkpoint: Checkpoint
    lexicons: Lexicons  # the partition's own copies, which run ahead of the commit
    write: Write = field(default_factory=Write)
    token: str = field(default_factory=lambda: secrets.token_hex(4))
    touched: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # items


class Role(Protocol):
    """Methods may read the store, but change it only through the turn."""

    name: Worker
    # The bandit worker keeps no histories. It counts an erased user's backlog, and forgets their
    # ledger only after that, so totals stay. It is also the one that writes dead letters.
    keeps_histories: bool

    def admit(self, turn: Turn, events: list[Event], refuse: Refuse) -> list[Event]:
        """The events that go on to be joined."""

    def absorb(self, turn: Turn, changes: Iterator[tuple[bytes, Changes]]) -> None:
        """Act on what attribution does to each user's ledger. Each is joined as it is taken."""

    def clear(self, turn: Turn, slot: str) -> None:
        """Drop all that is stored for the slot."""

    def user_tables(self, checkpoint: Checkpoint) -> list[str]:
        """The tables of expiring per-user records, other than the ledgers."""
