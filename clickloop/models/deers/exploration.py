"""Random answers whose propensities are known exactly."""

import numpy as np

from clickloop.models.deers.arrays import Floats, Ints

EVEN_SHARE = 0.5  # of the mean weight, given to every item, so that none is ever out of reach
ITEMS_PER_DRAW = 1_000  # one shuffle of 100,000 items serves a hundred answers


def novelty(shown: Floats) -> Floats:
    """At most 1."""
    return 1 / np.sqrt(1 + shown)


def uncapped_chances(total: float, count: int, k: int) -> tuple[float, float]:
    """Among `count` items with weights of that `total`, a chance is the first of these plus its
    weight times the second, unless any comes to more than 1.
    """
    slope = k / ((1 + EVEN_SHARE) * total)
    return slope * EVEN_SHARE * total / count, slope


def inclusion_chances(weights: Floats, k: int) -> Floats:
    """Each item's chance of being among `k` drawn: by its weight, but at most 1. They sum to k."""
    least, slope = uncapped_chances(float(weights.sum()), len(weights), k)
    chances = shares = least + slope * weights
    while chances.max() > 1 + 1e-12:
        certain = chances >= 1
        rest = shares[~certain].sum() or 1.0
        chances = np.where(certain, 1.0, shares * ((k - certain.sum()) / rest))
    return chances


class Lottery:
    """Draws `k` distinct items in random order; one is at a given position with its chance / k.

    Systematic sampling: lay the chances end to end and take the items under k points 1 apart.
    That holds in any order of the items, so a long row is shuffled only now and then.
    """

    def __init__(self, chances: Floats, k: int, rng: np.random.Generator) -> None:
        self.k, self.draws_left = k, 1 + len(chances) // ITEMS_PER_DRAW
        self._order = rng.permutation(len(chances)) if k > 1 else np.arange(len(chances))
        self._ends = chances.take(self._order).cumsum()

    def draw(self, rng: np.random.Generator) -> Ints:
        self.draws_left -= 1
        points = np.arange(self.k)
        under = self._ends.searchsorted(rng.random() + points, side="right")
        # Rounding may leave the last points just past the end.
        return rng.permutation(self._order[np.minimum(under, len(self._ends) - self.k + points)])
