"""What a slot's items, taken together, say about any one of them (empirical Bayes)."""

from typing import NamedTuple

import numpy as np

from clickloop.models.bandit.evidence import Floats

USUAL_SPREAD = 0.5  # of rates within a slot, as standard deviation over mean
USUAL_SPREAD_WEIGHT = 1.0  # that guess counts as much as this many well-measured items
LEAST_SPREAD = 0.2
LEADER_REACH = 3.0  # the leader is at most this many deviations above an untried item


class Prior(NamedTuple):
    """A Beta distribution: as if each item had had `trials` impressions at `rate`."""

    rate: Floats
    trials: Floats

    def updated(self, successes: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """The posterior's mean rate, and the impressions that it is worth."""
        weight = self.trials + trials
        return (self.rate * self.trials + successes) / weight, weight


def pooled_prior(successes: Floats, trials: Floats) -> Prior:
    """Fit by the method of moments. Items are on the last axis, which is kept with length 1."""
    overall = (_total(successes) + 0.5) / (_total(trials) + 1)
    usual = Prior(overall, _trials_for(overall, (USUAL_SPREAD * overall) ** 2))

    # The leader has most of the traffic, yet is one item: no item's say exceeds 1.
    per_trial = 1 / (trials + usual.trials)
    say = trials * per_trial
    rate = (_total(successes * per_trial) + 0.5 * overall) / (_total(say) + 0.5)

    # What chance alone would scatter the observed rates by is no part of their true spread.
    scatter = ((successes - rate * trials) ** 2 - rate * (1 - rate) * trials) * per_trial**2
    guess = USUAL_SPREAD_WEIGHT * (USUAL_SPREAD * rate) ** 2
    variance = (_total(scatter) + guess) / (_total(say**2) + USUAL_SPREAD_WEIGHT)
    variance = np.maximum(variance, (LEAST_SPREAD * rate) ** 2)

    # Among many dull items and one star, a newcomer could be a second star.
    leader = ((successes + rate * usual.trials) * per_trial).max(axis=-1, keepdims=True)
    reach = 2 * (np.sqrt(leader * rate) - rate) / LEADER_REACH
    return Prior(rate, _trials_for(rate, np.maximum(variance, reach**2)))


def _trials_for(rate: Floats, variance: Floats) -> Floats:
    return np.maximum(rate * (1 - rate) / variance, 2.0)


def _total(values: Floats) -> Floats:
    total: Floats = values.sum(axis=-1, keepdims=True)
    return total
