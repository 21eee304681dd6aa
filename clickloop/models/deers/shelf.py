"""A slot's items as one model sees them, and the part of them that a request may choose from."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clickloop.models.deers.arrays import Flags, Floats, Ints
from clickloop.models.deers.exploration import Lottery, inclusion_chances, uncapped_chances
from clickloop.models.deers.q_function import Candidates
from clickloop.models.deers.recall import Recall
from clickloop.models.deers.stockist import Directory, Rows, Stock


class Shelf(NamedTuple):
    """With all the work done that does not depend on the user."""

    directory: Directory
    stock: Stock
    candidates: Candidates | None  # [1, n], if one request can score them all
    recall: Recall | None  # if not

    @property
    def categories(self) -> Mapping[str, str]:
        return self.directory.categories

    @property
    def size(self) -> int:
        return len(self.stock.novelty)


class Offer:
    """The shelf's `allowed` indices, ascending, and `extra` items, numbered on from its last.

    It keeps what it works out, so use it again if you can.
    """

    def __init__(self, shelf: Shelf, allowed: Ints, extra: Stock | None = None) -> None:
        self.shelf, self.extra = shelf, extra
        self.on_shelf = len(allowed)
        self._extras = len(extra.novelty) if extra else 0
        self._allowed = allowed
        self._lottery: Lottery | None = None

    def __len__(self) -> int:
        return self.on_shelf + self._extras

    @property
    def allowed(self) -> Ints:
        return self._allowed

    @property
    def indices(self) -> Ints:
        return self.with_extras(self.allowed)

    @cached_property
    def is_allowed(self) -> Flags:
        flags = np.zeros(self.shelf.size, dtype=bool)
        flags[self.allowed] = True
        return flags

    @cached_property
    def total_novelty(self) -> float:
        return float(self._novelty.sum())

    def with_extras(self, indices: Ints) -> Ints:
        if not self.extra:
            return indices
        return np.append(indices, self.shelf.size + np.arange(self._extras))

    def rows(self, indices: Ints | None) -> Rows:
        """Of those items, or all."""
        on_shelf = self.shelf.stock.rows
        if not self.extra:
            return on_shelf.take(self.allowed if indices is None else indices, axis=0)
        if indices is None:
            return np.concatenate([on_shelf.take(self.allowed, axis=0), self.extra.rows])
        rows, is_extra = on_shelf.take(indices, axis=0, mode="clip"), indices >= len(on_shelf)
        rows[is_extra] = self.extra.rows[indices[is_extra] - len(on_shelf)]
        return rows

    def chances(self, k: int) -> Floats:
        """For each of `indices`, the chance of being in a random answer of `k` items."""
        return inclusion_chances(self._novelty, k)

    def draw(self, k: int, rng: np.random.Generator) -> Ints:
        """A random answer, as places in `indices`."""
        lottery = self._lottery
        if lottery is None or lottery.k != k or lottery.draws_left <= 0:
            lottery = self._lottery = Lottery(self.chances(k), k, rng)
        return lottery.draw(rng)

    def chances_of(self, indices: Ints, k: int) -> list[float]:
        """Where not even a new item could be certain, this need not look at the others."""
        if not self.extra:
            least, slope = uncapped_chances(self.total_novelty, len(self), k)
            if least + slope <= 1:
                weights = self.shelf.stock.novelty.take(indices).tolist()
                return [least + slope * weight for weight in weights]
        return [*self.chances(k).take(self.indices.searchsorted(indices)).tolist()]

    @cached_property
    def _novelty(self) -> Floats:
        novelty = self.shelf.stock.novelty.take(self.allowed)
        return np.append(novelty, self.extra.novelty) if self.extra else novelty


class Remainder(Offer):
    """An offer less a few distinct indices of its shelf. The rest is listed only if need be."""

    def __init__(self, whole: Offer, barred: Ints) -> None:
        super().__init__(whole.shelf, whole.allowed, whole.extra)
        self._whole, self._barred = whole, barred[whole.is_allowed.take(barred)]
        self.on_shelf -= len(self._barred)

    @cached_property
    def allowed(self) -> Ints:
        return self.is_allowed.nonzero()[0]

    @cached_property
    def is_allowed(self) -> Flags:
        flags = self._whole.is_allowed.copy()
        flags[self._barred] = False
        return flags

    @cached_property
    def total_novelty(self) -> float:
        return self._whole.total_novelty - float(self.shelf.stock.novelty.take(self._barred).sum())
