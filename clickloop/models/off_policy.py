"""What another policy would have earned, from the impressions that the serving policy logged."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickloop.models.lift import Z_95

Floats = NDArray[np.float64]


class Logged(NamedTuple):
    """Impressions, one an entry."""

    items: NDArray[np.str_]
    positions: NDArray[np.int64]
    rewards: Floats
    propensities: Floats


class Estimate(NamedTuple):
    """Reward per impression, with a 95% interval."""

    value: float
    low: float
    high: float


class OffPolicy(NamedTuple):
    impressions: int
    effective_sample_size: float
    mean_weight: float  # near 1, unless the log hardly shows what the target would
    logged: Estimate
    ips: Estimate
    snips: Estimate | None  # None if the target would have shown none of the logged items


def estimate_off_policy(rewards: Floats, propensities: Floats, targets: Floats) -> OffPolicy:
    """Inverse propensity scoring, plain and self-normalised (Swaminathan and Joachims, 2015).

    One entry an impression, and at least one: its reward, which is not negative, and the chances
    that the logging policy (above 0) and the target had of showing that item at that position.
    """
    weights = targets / propensities
    count, total = len(weights), float(weights.sum())
    weighted, top = weights * rewards, float(rewards.max()) or 1.0
    snips, effective = None, 0.0
    if total > 0:
        effective = total**2 / float(weights @ weights)
        value = float(weighted.sum()) / total
        residuals = (weighted - value * weights) / total
        snips = _estimate(value, float(residuals @ residuals), top, effective)
    logged = _estimate(float(rewards.mean()), float(rewards.var()) / count, top, count)
    ips = _estimate(float(weighted.mean()), float(weighted.var()) / count, top, effective)
    return OffPolicy(count, effective, total / count, logged, ips, snips)


def uniform_targets(log: Logged, items: int | None = None) -> Floats:
    """Any of `items`, by default of those in the log, is as likely as any other."""
    return np.full(len(log.items), 1 / (items or len(set(log.items.tolist()))))


def targets_like(log: Logged, other: Logged) -> Floats:
    """Each position shows each item as often as it does in the `other` log."""
    shown = Counter(zip(other.positions.tolist(), other.items.tolist(), strict=True))
    filled = Counter(other.positions.tolist())
    places = zip(log.positions.tolist(), log.items.tolist(), strict=True)
    return np.array([shown[place] / max(filled[place[0]], 1) for place in places])


def _estimate(value: float, variance: float, top_reward: float, effective: float) -> Estimate:
    """A score interval, in which the variance grows in proportion to the value.

    Rewards are rare, so a log in which the heaviest impressions happened to earn nothing also
    understates its variance. It is taken as at least that of `effective` plain impressions.
    """
    least = max(top_reward - value, 0.0) / max(effective, 1.0)
    growth = Z_95**2 * max(variance / value if value else 0.0, least)
    margin = (growth * (value + growth / 4)) ** 0.5
    return Estimate(value, max(value + growth / 2 - margin, 0.0), value + growth / 2 + margin)
