"""What the workers' peers do with one event: from a user's stored bytes to new ones.

`same` is clickloop's own join and state. `minimal` is the least that gives the right result on
the benchmark's stream: it knows no orders, lists, slots, late events or limits.
"""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import Struct

from clickloop import clock
from clickloop.events import decode_event
from clickloop.models.attribution import attribute
from clickloop.models.history import History
from clickloop.models.ledger import Ledger
from clickloop.models.rulebook import Edition, Rulebook
from clickloop.models.sequences import SlotChanges
from clickloop.models.trail import Trail
from clickloop.settings import Settings

SLOT = "feed"
LENGTH = 10
WINDOW_MS = 30 * 60_000

Counted = list[tuple[str, int, int]]  # item, and what to add to its successes and failures

_SETTINGS = Settings()
_RULEBOOK = Rulebook(Edition.of(_SETTINGS))
_pack = msgspec.msgpack.Encoder().encode


class Join(NamedTuple):
    step: Callable[[bytes | None, bytes, bool], tuple[bytes, Counted]]
    history: Callable[[bytes], list[list[str]]]


class _SameState(Struct, array_like=True, gc=False):
    ledger: Ledger
    history: History
    trail: Trail | None = None


_unpack_same = msgspec.msgpack.Decoder(_SameState).decode


def _same_step(packed: bytes | None, record: bytes, is_deers: bool) -> tuple[bytes, Counted]:
    state = _unpack_same(packed) if packed else _SameState(Ledger(), History())
    event, now = decode_event(record), clock.now()
    event.stamp("", 0, now, now)
    changes = attribute(state.ledger, [event], _RULEBOOK, _SETTINGS.limits, now)
    if is_deers:
        own = SlotChanges.of(changes, SLOT)
        if own.closed:
            state.history = state.history.extended(own.closed, LENGTH)
        state.trail = state.trail or own.new_trail(state.history, LENGTH)
        state.trail.record(own.added, own.amended, LENGTH)
        return _pack(state), []
    counted = [(item, 0, 1) for each in changes.added if each.shown for item in each.items]
    for showing, before in changes.amended:
        counted += [(showing.items[i], 1, -1) for i in showing.feedback if i not in before]
        counted += [(showing.items[i], -1, 1) for i in before if i not in showing.feedback]
    return _pack(state), counted


def _same_history(packed: bytes) -> list[list[str]]:
    state = _unpack_same(packed)
    history = state.history.extended(state.ledger.in_slot(SLOT), LENGTH)
    return [history.clicked_items, history.skipped_items]


class _Event(Struct, gc=False):
    type: str
    item: str
    ts: int
    id: str


class _MinimalState(Struct, array_like=True, gc=False):
    seen: list[str] = []
    open: list[tuple[int, str]] = []
    clicked: list[str] = []
    skipped: list[str] = []
    visit: list[tuple[int, str, str]] = []


_decode_event = msgspec.json.Decoder(_Event).decode
_unpack_minimal = msgspec.msgpack.Decoder(_MinimalState).decode


def _minimal_step(packed: bytes | None, record: bytes, is_deers: bool) -> tuple[bytes, Counted]:
    state, event = _unpack_minimal(packed) if packed else _MinimalState(), _decode_event(record)
    if packed and event.id in state.seen:
        return packed, []
    state.seen = [*state.seen[-99:], event.id]
    state.open = [each for each in state.open if event.ts - each[0] <= WINDOW_MS]
    if event.type == "impression":
        state.open.append((event.ts, event.item))
        counted = [(event.item, 0, 1)]
    elif shown := [each for each in state.open if each[1] == event.item]:
        state.open.remove(shown[-1])
        counted = [(event.item, 1, -1)]
    else:
        return _pack(state), []
    if not is_deers:
        return _pack(state), counted
    if event.type == "impression":
        state.skipped = [*state.skipped[-2 * LENGTH :], event.item]
    else:
        state.skipped = [item for item in state.skipped if item != event.item]
        state.clicked = [*state.clicked[1 - LENGTH :], event.item]
    state.visit = [*state.visit[-199:], (event.ts, event.type, event.item)]
    return _pack(state), []


def _minimal_history(packed: bytes) -> list[list[str]]:
    state = _unpack_minimal(packed)
    return [state.clicked, state.skipped[-LENGTH:]]


JOINS = {
    "same": Join(_same_step, _same_history),
    "minimal": Join(_minimal_step, _minimal_history),
}
