"""How much a policy earns over the holdout, whose users get random items."""

import math
from collections.abc import Collection, Sequence
from statistics import NormalDist

from msgspec import Struct

Z_95 = NormalDist().inv_cdf(0.975)

Groups = Collection[Sequence[int]]  # the successes and failures of disjoint groups of users


class Lift(Struct, frozen=True):
    """Returns are signed shares: 0.5 is 50% above random. `low` to `high` is a 95% interval."""

    relative_return: float
    low: float
    high: float
    extra_successes: float  # on the policy's impressions, over what random items would have had
    extra_revenue: float


def measure_lift(policy: Groups, holdout: Groups, price: float = 1.0) -> Lift | None:
    """None until the policy has an impression and the holdout a success. `price` is per success.

    The two rates' Wilson intervals are combined on the log scale, which holds up with few
    successes.
    """
    successes, trials = _totals(policy)
    holdout_successes, holdout_trials = _totals(holdout)
    if trials <= 0 or holdout_successes <= 0:
        return None
    rate, base = successes / trials, holdout_successes / holdout_trials
    rate_low, rate_high = _wilson(rate, _independent_trials(policy))
    base_low, base_high = _wilson(base, _independent_trials(holdout))
    ratio = rate / base
    if successes == 0:
        low, high = 0.0, rate_high / base_low
    else:
        low = ratio / math.exp(math.hypot(math.log(rate / rate_low), math.log(base_high / base)))
        high = ratio * math.exp(math.hypot(math.log(rate_high / rate), math.log(base / base_low)))
    extra = (rate - base) * trials
    return Lift(ratio - 1, low - 1, high - 1, extra, extra * price)


def _totals(groups: Groups) -> tuple[int, int]:
    return sum(successes for successes, _ in groups), sum(map(sum, groups))


def _independent_trials(groups: Groups) -> float:
    """What the impressions are worth, given that one user's tend to go together."""
    successes, trials = _totals(groups)
    rate = successes / trials
    spread = sum((won - rate * (won + lost)) ** 2 for won, lost in groups)
    by_chance = rate * (1 - rate) * trials * (1 - 1 / len(groups))
    return trials * by_chance / spread if spread > by_chance > 0 else trials


def _wilson(rate: float, trials: float) -> tuple[float, float]:
    pull = Z_95**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * (rate * (1 - rate) + pull / 4)) / (1 + pull)
    return centre - margin, centre + margin
