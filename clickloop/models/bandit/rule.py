"""From counts to the distributions that scores are drawn from. Items are on the last axis."""

import numpy as np

from clickloop.models.bandit.evidence import Floats
from clickloop.models.bandit.prior import Prior
from clickloop.models.bandit.scores import BetaScores, LogisticScores

# All three are in posterior standard deviations.
NOISE = 0.25  # the logistic scale of a draw
OPTIMISM = 0.7
PATIENCE = 1.0

SETTLED = 500  # successes per item, at which a slot starts to recheck its losers


def textbook_scores(successes: Floats, trials: Floats, worth: Floats) -> BetaScores:
    """Thompson (1933), with a flat prior."""
    return BetaScores(successes + 1, trials - successes + 1, worth)


def default_scores(
    prior: Prior,
    successes: Floats,
    trials: Floats,
    traffic: float,
    pending: Floats | None = None,
    worth: Floats | None = None,
) -> LogisticScores:
    """The posterior, narrowed, and shifted up the more the smaller the item's share of `traffic`.

    Narrowing spends less on items that are probably worse. Alone it would now and then bury the
    best item after an unlucky start; the shift keeps growing until that item is tried again.
    `pending` are impressions whose outcomes are not due yet, and are no part of `trials`.
    """
    rate, weight = prior.updated(successes, trials)
    doubt = ((1 - rate) / (4 * weight)) ** 0.5
    centre, doubt_left = rate**0.5, doubt
    if pending is not None:
        # Doubt that the pending impressions will settle is a reason to wait, not to show more.
        doubt_left = doubt * (weight / (weight + pending)) ** 0.5
        centre = centre - PATIENCE * (doubt - doubt_left)
        weight = weight + pending
    centre = centre + OPTIMISM * doubt_left * np.log1p(traffic / weight) ** 0.5
    if worth is None:
        return LogisticScores(centre, NOISE * doubt)
    return LogisticScores(centre * worth**0.5, NOISE * doubt * worth**0.5)


def recheck_share(recheck: float, successes: Floats) -> Floats:
    """Nothing while the rule itself still explores, then rising to `recheck`."""
    share: Floats = recheck * np.clip(successes.mean(axis=-1) / SETTLED - 1, 0, 1)
    return share
