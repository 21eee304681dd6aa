"""The bandit of one slot: evidence in, a posterior out."""

import numpy as np

from clickloop.models.bandit.evidence import Evidence, Floats
from clickloop.models.bandit.memory import Memory
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.posterior import Posterior
from clickloop.models.bandit.prior import pooled_prior
from clickloop.models.bandit.recheck import recheck_share
from clickloop.models.bandit.rule import default_scores, textbook_scores
from clickloop.models.bandit.scores import BetaScores

__all__ = ["Bandit", "Posterior"]


class Bandit:
    """Call `believe` from one thread at a time, whenever the counts have changed."""

    def __init__(self, options: BanditOptions) -> None:
        self._options = options
        self._memory = Memory()

    def believe(self, evidence: Evidence) -> Posterior:
        # The last entry stands for any item without counts.
        successes = np.append(np.maximum(evidence.successes, 0), 0.0)
        trials = successes + np.append(np.maximum(evidence.failures, 0), 0.0)
        worth = _worth(evidence.values, len(successes))
        if self._options.textbook:
            scores = textbook_scores(successes, trials, worth)
            return Posterior(scores, lambda: scores, self._options.floor, recheck=0.0)

        traffic = float(trials.sum())
        current = self._memory.current(evidence, successes, trials)
        prior = pooled_prior(current.successes, current.trials)
        pending = current.pending if current.pending.any() else None
        served = default_scores(prior, current.successes, current.trials, traffic, pending)
        if evidence.values is not None:
            served = served.weighted(worth)

        def rates() -> BetaScores:
            rate, weight = prior.updated(current.successes, current.trials)
            return BetaScores(rate * weight, np.maximum((1 - rate) * weight, 1e-3), worth)

        recheck = recheck_share(self._options.recheck, traffic, successes).item()
        return Posterior(served, rates, self._options.floor, recheck)


def _worth(values: Floats | None, count: int) -> Floats:
    """An item of unknown worth is taken to be worth the mean of the others."""
    worth = np.ones(count)
    if values is not None and (known := np.flatnonzero(np.isfinite(values))).size:
        stated = np.maximum(values[known], 1e-12)  # at zero every draw would tie
        worth *= stated.mean()
        worth[known] = stated
    return worth
