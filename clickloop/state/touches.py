"""Which items a partition's last commits touched, so that a reader need not read all again.

It is only a short cut. Each note names the slot's token before and after, and a reader that cannot
follow those from the one it knows reads everything.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from clickloop.backends.store import Store, Write
from clickloop.state.checkpoint import Checkpoint
from clickloop.state.layout import TOUCHES, worker_shard

KEPT = 128  # notes: five seconds of them, at least
MOST_ITEMS = 2_000  # in a note
MOST_READ = 20_000  # items: one call for more would hold up the store's other clients

_Note = dict[str, tuple[str, str, list[str]]]  # by slot: token before, token after, items
_decode = msgspec.msgpack.Decoder(_Note).decode


class Place(NamedTuple):
    """Where a reader of one slot stands in a partition."""

    token: str
    notes: int

    @classmethod
    def of(cls, checkpoint: Checkpoint, slot: str) -> "Place":
        return cls(checkpoint.slots[slot].token, checkpoint.notes)


class Touched(msgspec.Struct):
    items: set[bytes] = set()
    tokens: set[str] = set()  # of the commits that touched them


def note_touches(
    checkpoint: Checkpoint, write: Write, token: str, items: Mapping[str, set[str]]
) -> None:
    """Give these slots the commit's token."""
    note: _Note = {}
    for slot, own in items.items():
        state = checkpoint.slots[slot]
        note[slot], state.token = (state.token, token, list(own)), token
    if 0 < sum(map(len, items.values())) <= MOST_ITEMS:
        write.put[TOUCHES][_field(checkpoint.notes)] = msgspec.msgpack.encode(note)
        checkpoint.notes += 1


def read_touches(
    store: Store, slot: str, spans: Mapping[int, tuple[Place, Place]]
) -> dict[int, Touched]:
    """What was touched between two places of each partition, for those where that is known."""
    spans = {n: (old, new) for n, (old, new) in spans.items() if 0 < new.notes - old.notes <= KEPT}
    asks = [
        (worker_shard("bandit", n), {TOUCHES: [*map(_field, range(old.notes, new.notes))]})
        for n, (old, new) in spans.items()
    ]
    return {
        partition: touched
        for (partition, span), found in zip(spans.items(), store.get_each(asks), strict=True)
        if (touched := _followed(found[TOUCHES], slot, *span))
    }


def _followed(notes: Sequence[bytes | None], slot: str, old: Place, new: Place) -> Touched | None:
    token, touched = old.token, Touched()
    for note in map(_decode, filter(None, notes)):
        if slot in note and note[slot][0] == token:
            _, token, items = note[slot]
            touched.items.update(map(str.encode, items))
            touched.tokens.add(token)
    return touched if token == new.token and len(touched.items) <= MOST_READ else None


def _field(number: int) -> bytes:
    return b"%d" % (number % KEPT)
