"""From counts to the distributions that scores are drawn from. Items are on the last axis."""

import numpy as np

from clickloop.models.bandit.evidence import Floats
from clickloop.models.bandit.prior import Prior
from clickloop.models.bandit.scores import BetaScores, LogisticScores

# All three are in posterior standard deviations.
NOISE = 0.125  # the logistic scale of a draw
OPTIMISM = 0.45
PATIENCE = 0.5


def textbook_scores(successes: Floats, trials: Floats, worth: Floats) -> BetaScores:
    """Thompson (1933), with a flat prior."""
    return BetaScores(successes + 1, trials - successes + 1, worth)


def default_scores(
    prior: Prior, successes: Floats, trials: Floats, traffic: float, pending: Floats | None = None
) -> LogisticScores:
    """The posterior, narrowed, and shifted up for items that have been tried little.

    Narrowing spends less on items that are probably worse. Alone it would now and then bury the
    best item after an unlucky start. The prior's hope prevents most of that, and a shift that
    grows with the slot's `traffic` the rest.

    `pending` impressions are no part of `trials`. They use up hope as if they had gone as expected:
    doubt that they will settle is a reason to wait, not to show more.
    """
    rate, weight = prior.updated(successes, trials)
    tried = weight if pending is None else weight + pending
    rate = rate + (prior.hope - prior.rate) * prior.trials / tried
    doubt = ((1 - rate + 1e-9) / (4 * weight)) ** 0.5
    shift = OPTIMISM * np.log1p(traffic / tried) ** 0.5
    if pending is not None:
        doubt_left = (weight / tried) ** 0.5
        shift = shift * doubt_left - PATIENCE * (1 - doubt_left)
    return LogisticScores(rate**0.5 + shift * doubt, NOISE * doubt)
