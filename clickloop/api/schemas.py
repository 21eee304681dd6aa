"""The bodies of requests and answers."""

from typing import Annotated

from msgspec import Meta, Struct

from clickloop import limits
from clickloop.events import DEFAULT_SLOT, Id
from clickloop.state.edits import ItemEdit

Items = Annotated[list[Id], Meta(max_length=limits.CANDIDATES)]
ItemEdits = Annotated[list[ItemEdit], Meta(max_length=limits.CATALOGUE_BATCH)]


class Ask(Struct, gc=False):
    """Without `candidates`, the choice is among the slot's active items."""

    user: Id
    slot: Id = DEFAULT_SLOT
    k: Annotated[int, Meta(ge=1, le=limits.RECOMMENDED)] = 1
    candidates: Items | None = None
    exclude: Items | None = None


class Rejection(Struct):
    index: int
    reason: str


class Receipt(Struct):
    accepted: int
    rejected: list[Rejection]


class Updated(Struct):
    updated: int


class ItemCounts(Struct):
    item: str
    category: str | None
    active: bool
    successes: int
    failures: int
    p_best: float


class SlotCounts(Struct):
    """Items come most shown first. The totals are over all of them, not only this page."""

    policy: str
    total: int
    successes: int
    failures: int
    items: list[ItemCounts]


class UserHistory(Struct):
    """Oldest first."""

    clicked: list[str]
    skipped: list[str]


class Erased(Struct):
    erased: str


class Problem(Struct):
    error: str
