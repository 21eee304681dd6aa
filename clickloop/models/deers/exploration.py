"""Random answers whose propensities are known exactly."""

import numpy as np

from clickloop.models.deers.arrays import Floats, Ints

EVEN_SHARE = 0.5  # of the mean weight, given to every item, so that none is ever out of reach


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


def draw(chances: Floats, k: int, rng: np.random.Generator) -> Ints:
    """`k` distinct items in random order; an item is at a given position with its chance / k.

    Systematic sampling: lay the chances end to end and take the items under k points 1 apart.
    """
    order = rng.permutation(len(chances)) if k > 1 else np.arange(len(chances))
    under = np.searchsorted(np.cumsum(chances[order]), rng.random() + np.arange(k), side="right")
    # Rounding may leave the last points just past the end.
    return rng.permutation(order[np.minimum(under, len(chances) - k + np.arange(k))])
