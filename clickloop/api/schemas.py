"""The bodies of requests and answers."""

from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from clickloop import limits
from clickloop.api.long_arrays import is_longer
from clickloop.errors import BadInput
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


class _Lists(Struct):
    candidates: Raw = Raw()
    exclude: Raw = Raw()


_decode_ask = msgspec.json.Decoder(Ask).decode
_HARMLESS_BYTES = 500_000


def decode_ask(body: bytes) -> Ask:
    if len(body) > _HARMLESS_BYTES:
        for name, array in msgspec.structs.asdict(msgspec.json.decode(body, type=_Lists)).items():
            if is_longer(bytes(array), limits.CANDIDATES):
                raise BadInput(f"`{name}` has more than {limits.CANDIDATES} items")
    return _decode_ask(body)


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
