"""A decision is one answer of the API. Its id tells which source made it."""

import secrets
from typing import get_args

from msgspec import Struct

from clickloop.models.buckets import Source

SOURCES: tuple[Source, ...] = get_args(Source)
_PREFIXES = {source: f"cl{source[0]}-" for source in SOURCES}
_BY_PREFIX = {prefix: source for source, prefix in _PREFIXES.items()}
_spare_ids: list[str] = []


class Recommended(Struct, gc=False):
    item: str
    score: float
    propensity: float  # the chance of this item at this position


class Decision(Struct, gc=False):
    """The answer to a request, and the record of it on the decisions topic."""

    decision: str
    source: Source
    degraded: bool
    known_user: bool
    model: int | None
    items: list[Recommended]
    slot: str
    user: str


def new_decision_id(source: Source) -> str:
    while True:
        try:
            return _PREFIXES[source] + _spare_ids.pop()
        except IndexError:  # in bulk: each call for random bytes hands the GIL to another thread
            text = secrets.token_urlsafe(12 * 1_024)
            _spare_ids.extend([text[at : at + 16] for at in range(0, len(text), 16)])


def source_of(decision: str | None) -> Source | None:
    """None for a list that clickloop did not choose."""
    return _BY_PREFIX.get(decision[:4]) if decision else None
