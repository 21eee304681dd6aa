"""What a slot's items, taken together, say about any one of them (empirical Bayes)."""

from typing import NamedTuple

import numpy as np

from clickloop.models.bandit.evidence import Floats

USUAL_SPREAD = 0.5  # of rates within a slot, as standard deviation over mean
USUAL_SPREAD_WEIGHT = 4.0  # that guess counts as much as this many well-measured items
LEAST_SPREAD = 0.15
TRUST = 0.55  # the share of its fitted weight that the prior gets, since the fit is rough

HOPE = 2.7  # in gaps between the pooled rate and the leader's
CROWD = 20  # among this many items, hope is halved
TRIAL_COST = 50  # successes per item, at which hope is half restored


class Prior(NamedTuple):
    """A Beta distribution: as if each item had had `trials` impressions at `rate`."""

    rate: Floats
    trials: Floats
    hope: Floats  # the rate that choosing starts an item at, so that it has to earn its neglect

    def updated(self, successes: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """The posterior's mean rate, and the impressions that it is worth."""
        weight = self.trials + trials
        return (self.rate * self.trials + successes) / weight, weight


def pooled_prior(successes: Floats, trials: Floats) -> Prior:
    """Fit by the method of moments. Items are on the last axis, which is kept with length 1."""
    overall = (_total(successes) + 0.5) / (_total(trials) + 1)
    usual_trials = _trials_for(overall, (USUAL_SPREAD * overall) ** 2)

    # The leader has most of the traffic, yet is one item: no item's say exceeds 1.
    per_trial = 1 / (trials + usual_trials)
    say = trials * per_trial
    rate = (_total(successes * per_trial) + 0.5 * overall) / (_total(say) + 0.5)

    # What chance alone would scatter the observed rates by is no part of their true spread.
    scatter = ((successes - rate * trials) ** 2 - rate * (1 - rate) * trials) * per_trial**2
    guess = USUAL_SPREAD_WEIGHT * (USUAL_SPREAD * rate) ** 2
    variance = (_total(scatter) + guess) / (_total(say**2) + USUAL_SPREAD_WEIGHT)
    variance = np.maximum(variance, (LEAST_SPREAD * rate) ** 2)

    leader = ((successes + rate * usual_trials) * per_trial).max(axis=-1, keepdims=True)
    hope = np.minimum(rate + _hope_in_gaps(successes) * (leader - rate), (1 + leader) / 2)
    return Prior(rate, _trials_for(rate, variance / TRUST), hope)


def _hope_in_gaps(successes: Floats) -> Floats:
    """Among few items, overlooking the best is costly. Among many, trying them all is, until the
    slot has earned enough to afford it."""
    items, earned = successes.shape[-1], _total(successes)
    afforded: Floats = earned / (earned + TRIAL_COST * items)
    return afforded.clip(min=HOPE / (1 + items / CROWD))


def _trials_for(rate: Floats, variance: Floats) -> Floats:
    return np.maximum(rate * (1 - rate) / variance, 2.0)


def _total(values: Floats) -> Floats:
    total: Floats = values.sum(axis=-1, keepdims=True)
    return total
