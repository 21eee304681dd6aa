"""How much a policy earns over the holdout, whose users get random items."""

import math
from statistics import NormalDist
from typing import NamedTuple

Z_95 = NormalDist().inv_cdf(0.975)


class Lift(NamedTuple):
    """Returns are signed shares: 0.5 is 50% above random. `low` to `high` is a 95% interval."""

    relative_return: float
    low: float
    high: float
    extra_successes: float  # on the policy's impressions, over what random items would have had
    extra_revenue: float


def measure_lift(
    successes: int,
    failures: int,
    holdout_successes: int,
    holdout_failures: int,
    price: float = 1.0,
) -> Lift | None:
    """None until the policy has an impression and the holdout a success. `price` is per success.

    The two rates' Wilson intervals are combined on the log scale, which holds up with few
    successes. Impressions are taken to be independent.
    """
    trials, holdout_trials = successes + failures, holdout_successes + holdout_failures
    if trials <= 0 or holdout_successes <= 0:
        return None
    rate, base = successes / trials, holdout_successes / holdout_trials
    rate_low, rate_high = _wilson(rate, trials)
    base_low, base_high = _wilson(base, holdout_trials)
    ratio = rate / base
    if successes == 0:
        low, high = 0.0, rate_high / base_low
    else:
        low = ratio / math.exp(math.hypot(math.log(rate / rate_low), math.log(base_high / base)))
        high = ratio * math.exp(math.hypot(math.log(rate_high / rate), math.log(base / base_low)))
    extra = (rate - base) * trials
    return Lift(ratio - 1, low - 1, high - 1, extra, extra * price)


def _wilson(rate: float, trials: int) -> tuple[float, float]:
    pull = Z_95**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * (rate * (1 - rate) + pull / 4)) / (1 + pull)
    return centre - margin, centre + margin
