"""A slot's items as one model sees them, and the part of them that a request may choose from."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clickloop.models.deers.arrays import Flags, Floats, Ints
from clickloop.models.deers.exploration import inclusion_chances
from clickloop.models.deers.q_function import Candidates
from clickloop.models.deers.recall import Recall

_LIST_SIZES_KEPT = 4


class Stock(NamedTuple):
    """Items, a row each."""

    described: Ints  # [n, 4] the fields of `Items`
    rates: Floats  # [n, RATES]
    novelty: Floats  # [n]

    def take(self, index: Ints) -> "Stock":
        return Stock._make(field.take(index, axis=0) for field in self)

    @staticmethod
    def joined(parts: list["Stock"]) -> "Stock":
        return Stock._make(map(np.concatenate, zip(*parts, strict=True)))


class Shelf(NamedTuple):
    """With all the work done that does not depend on the user."""

    categories: Mapping[str, str]
    stock: Stock
    candidates: Candidates | None  # [1, n], if one request can score them all
    recall: Recall | None  # if not

    @property
    def size(self) -> int:
        return len(self.stock.novelty)


class Offer:
    """The shelf's distinct indices in `allowed`, or all, and then `extra` items that are not on it.

    Its own items are numbered by place. It keeps what it works out, so use it again if you can.
    """

    def __init__(self, shelf: Shelf, allowed: Ints | None, extra: Stock | None = None) -> None:
        self.shelf, self.extra = shelf, extra
        self.allowed = np.arange(shelf.size) if allowed is None else allowed
        self.indices = self.allowed  # by place; the extra items are numbered on from the shelf's
        if extra:
            self.indices = np.append(self.allowed, shelf.size + np.arange(len(extra.novelty)))
        self._chances: dict[int, Floats] = {}

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def is_allowed(self) -> Flags:
        flags = np.zeros(self.shelf.size, dtype=bool)
        flags[self.allowed] = True
        return flags

    @cached_property
    def places(self) -> Ints:
        """By index; meaningless for one that is not allowed."""
        places = np.empty(self.shelf.size, dtype=np.intp)
        places[self.allowed] = np.arange(len(self.allowed))
        return places

    def stock(self, places: Ints | None) -> Stock:
        """Of those places, or all."""
        if not self.extra:
            return self.shelf.stock.take(self.allowed if places is None else self.allowed[places])
        whole = Stock.joined([self.shelf.stock.take(self.allowed), self.extra])
        return whole if places is None else whole.take(places)

    def chances(self, k: int) -> Floats:
        """By place, the chance of being in a random answer of `k` items."""
        if (chances := self._chances.get(k)) is None:
            novelty = self.shelf.stock.novelty.take(self.allowed)
            if self.extra:
                novelty = np.append(novelty, self.extra.novelty)
            if len(self._chances) >= _LIST_SIZES_KEPT:
                self._chances = {}
            chances = self._chances[k] = inclusion_chances(novelty, k)
        return chances
