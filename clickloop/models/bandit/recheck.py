"""Keep trying the losers of a settled slot a little, in case one of them has become the best."""

from typing import NamedTuple

import numpy as np

from clickloop.models.bandit.evidence import Floats, Indices
from clickloop.models.bandit.scores import Scores

# Until a slot has both, the rule's own exploring is enough; at five times both, it rechecks fully.
SETTLED_TRAFFIC = 50_000
SETTLED_SUCCESSES = 200  # per item
OVERTAKE = 1.15  # the score worth looking for, over the leader's


def recheck_share(recheck: float, traffic: float, successes: Floats) -> Floats:
    """Items are on the last axis, here and below, and it is kept with length 1."""
    earned = successes.mean(axis=-1, keepdims=True)
    settled = np.minimum(traffic / SETTLED_TRAFFIC, earned / SETTLED_SUCCESSES)
    share: Floats = recheck * np.clip((settled - 1) / 4, 0, 1)
    return share


def recheck_weights(centre: Floats) -> Floats:
    """A near loser takes more impressions to show that it has overtaken, and each costs less."""
    top = centre.max(axis=-1, keepdims=True)
    weights = np.where(centre < top, (OVERTAKE * top - centre + 1e-12) ** -2, 0.0)
    shares: Floats = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    return shares


class Rechecked(NamedTuple):
    """Scores of which each, with its own small chance, leaps over the leader's."""

    scores: Scores
    chance: Floats
    leap: Floats

    @classmethod
    def of(cls, scores: Scores, share: float | Floats) -> Scores:
        if not np.any(share):
            return scores
        centre = scores.centre
        leap = OVERTAKE * centre.max(axis=-1, keepdims=True) - centre
        return cls(scores, share * recheck_weights(centre), leap)

    @property
    def centre(self) -> Floats:
        return self.scores.centre

    def take(self, items: Indices) -> "Rechecked":
        return Rechecked(self.scores.take(items), self.chance[items], self.leap[items])

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        draws = self.scores.draw(rows, rng)
        return np.add(draws, self.leap, out=draws, where=rng.random(draws.shape) < self.chance)

    def exceed(self, levels: Floats) -> Floats:
        chance, leaping = self.chance[:, None], self.scores.exceed(levels - self.leap[:, None])
        return (1 - chance) * self.scores.exceed(levels) + chance * leaping
