import numpy as np
import pytest

from clickloop.models.bandit.evidence import Evidence
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.policy import Bandit
from clickloop.models.bandit.reference import NINE_ADS
from clickloop.models.off_policy import estimate_off_policy

RATES = np.array(NINE_ADS)


def test_a_small_log_gives_the_estimates_worked_out_by_hand() -> None:
    # The weights are 2, 1/2 and 1.
    result = estimate_off_policy(np.array([1.0, 1, 0]), np.array([0.25, 1, 0.5]), np.full(3, 0.5))
    assert result.ips.value == pytest.approx(2.5 / 3)
    assert result.snips is not None
    assert result.snips.value == pytest.approx(2.5 / 3.5)
    assert result.effective_sample_size == pytest.approx(3.5**2 / 5.25)


def test_a_log_without_rewards_still_leaves_room_for_some() -> None:
    result = estimate_off_policy(np.zeros(100), np.full(100, 0.5), np.full(100, 0.5))
    assert result.ips.value == 0
    assert 0.03 < result.ips.high < 0.04


def test_a_target_that_the_log_never_followed_has_no_self_normalised_estimate() -> None:
    result = estimate_off_policy(np.ones(5), np.full(5, 0.5), np.zeros(5))
    assert result.snips is None
    assert result.effective_sample_size == 0


@pytest.mark.parametrize("scale", [1.0, 0.05], ids=["common", "rare"])
def test_estimates_are_unbiased_and_their_intervals_hold_the_truth(scale: float) -> None:
    rng, rates = np.random.default_rng(0), scale * RATES
    logging = (RATES**2 + 0.002) / (RATES**2 + 0.002).sum()
    results = []
    for _ in range(600):
        shown = rng.choice(9, 3_000, p=logging)
        rewards = (rng.random(3_000) < rates[shown]).astype(float)
        results.append(estimate_off_policy(rewards, logging[shown], np.full(3_000, 1 / 9)))
    assert np.mean([result.logged.value for result in results]) > 1.3 * rates.mean()
    for estimates in [each.ips for each in results], [each.snips for each in results]:
        values, lows, highs = np.array(estimates).T
        assert values.mean() == pytest.approx(rates.mean(), rel=0.03)
        assert np.mean((lows <= rates.mean()) & (rates.mean() <= highs)) > 0.94
        assert np.mean(highs - lows) < 2 * (2 * 1.96 * values.std())


def test_the_bandits_own_logs_give_the_true_rate_of_random_choice() -> None:
    rng, allowed = np.random.default_rng(0), np.arange(9)
    bandit, counts, rows = Bandit(BanditOptions(floor=0.02)), np.zeros((2, 9)), []
    for _ in range(100):
        posterior = bandit.believe(Evidence(*counts.copy()))
        for _ in range(400):
            (item,), _, (propensity,) = posterior.choose(allowed, 1, rng)
            reward = rng.random() < RATES[item]
            counts[int(not reward), item] += 1
            rows.append((reward, propensity, 1 / 9))
    result = estimate_off_policy(*np.array(rows).T)
    assert result.logged.low > 0.17
    assert result.mean_weight == pytest.approx(1, abs=0.04)
    assert result.ips.low < RATES.mean() < result.ips.high < 0.11
