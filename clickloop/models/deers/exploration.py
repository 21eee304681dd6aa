"""Random answers whose propensities are known exactly."""

import numpy as np

from clickloop.models.deers.arrays import Floats, Ints

EVEN_SHARE = 0.5  # of the mean weight, given to every item, so that none is ever out of reach


def novelty(shown: Floats) -> Floats:
    """At most 1."""
    return 1 / np.sqrt(1 + shown)


def uncapped_chances(weights: Floats, total: float, count: int, k: int) -> Floats:
    """For some of `count` items with weights of that `total`. Right unless one is above 1."""
    return (weights + EVEN_SHARE * total / count) * (k / ((1 + EVEN_SHARE) * total))


def inclusion_chances(weights: Floats, k: int) -> Floats:
    """Each item's chance of being among `k` drawn: by its weight, but at most 1. They sum to k."""
    chances = shares = uncapped_chances(weights, float(weights.sum()), len(weights), k)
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
