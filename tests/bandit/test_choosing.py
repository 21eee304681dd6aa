from collections import defaultdict

import numpy as np
import pytest

from clickloop.models.bandit.evidence import Evidence
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.policy import Bandit, Posterior

CLOSE = Evidence(np.array([12, 10, 3, 0, 210]), np.array([88, 90, 22, 9, 1_790]))
SETTLED = Evidence(np.array([60_000, 1_600, 500, 10]), np.array([240_000, 8_400, 9_500, 990]))
both_rules = pytest.mark.parametrize("textbook", [False, True], ids=["default", "textbook"])


def believe(evidence: Evidence, **options: float) -> Posterior:
    return Bandit(BanditOptions(**options)).believe(evidence)


def shares(posterior: Posterior, items: int, answers: int = 10_000, unknown: int = 0) -> np.ndarray:
    rng, allowed = np.random.default_rng(0), np.arange(items)
    shown = [posterior.choose(allowed, 1, rng, unknown).indices[0] for _ in range(answers)]
    return np.bincount(shown, minlength=items + unknown) / answers


@pytest.mark.parametrize("k", [1, 3, 4])
@pytest.mark.parametrize(
    ("evidence", "options"),
    [
        (CLOSE, {}),
        (CLOSE, {"textbook": True}),
        (CLOSE, {"floor": 0.05}),
        (SETTLED, {"recheck": 0.2}),
    ],
    ids=["default", "textbook", "floor", "recheck"],
)
def test_propensities_match_frequencies_at_every_position(
    evidence: Evidence, options: dict[str, float], k: int
) -> None:
    posterior, rng, answers = believe(evidence, **options), np.random.default_rng(1), 10_000
    allowed = np.arange(len(evidence.successes))
    claimed = defaultdict(list)
    for _ in range(answers):
        choice = posterior.choose(allowed, k, rng)
        assert len(set(choice.indices)) == k
        for place, propensity in zip(enumerate(choice.indices), choice.propensities, strict=True):
            claimed[place].append(propensity)
    assert len(claimed) > k
    for propensities in claimed.values():
        frequency, mean = len(propensities) / answers, np.mean(propensities)
        assert frequency == pytest.approx(mean, abs=4 * np.sqrt(mean / answers) + 3 / answers)
        assert np.abs(np.array(propensities) - frequency).max() < 0.04


@both_rules
@pytest.mark.parametrize("items", [500, 20_000])
def test_among_many_items_inverse_propensities_count_the_items(items: int, textbook: bool) -> None:
    successes = np.where(np.arange(items) < 100, 41, 40)
    posterior = believe(Evidence(successes, 400 - successes), textbook=textbook)
    rng, allowed = np.random.default_rng(2), np.arange(items)
    choices = [posterior.choose(allowed, 1, rng) for _ in range(2_000)]
    weights = np.array([1 / choice.propensities[0] for choice in choices])
    is_ahead = np.array([choice.indices[0] < 100 for choice in choices])
    assert weights.mean() == pytest.approx(items, rel=0.1)
    assert (weights * is_ahead).mean() == pytest.approx(100, rel=0.2)


@both_rules
@pytest.mark.parametrize("items", [300, 5_000])
def test_barred_leaders_leave_their_chances_to_the_rest(items: int, textbook: bool) -> None:
    successes = np.full(items, 10)
    successes[:5] = 300, 300, 200, 195, 190
    posterior = believe(Evidence(successes, 1_000 - successes), textbook=textbook)
    rng, allowed, claimed = np.random.default_rng(3), np.arange(items), defaultdict(list)
    for _ in range(600):
        assert posterior.choose_except(allowed, np.array([1, 99]), 1, rng).indices == [0]
        assert posterior.choose_except(allowed, np.array([99]), 1, rng).indices[0] in (0, 1)
        choice = posterior.choose_except(allowed, np.array([0, 1]), 1, rng)
        claimed[choice.indices[0]] += choice.propensities
    assert {2, 3} <= claimed.keys() <= {2, 3, 4}
    for propensities in claimed.values():
        assert len(propensities) / 600 == pytest.approx(np.mean(propensities), abs=0.06)


def test_the_textbook_rule_draws_from_the_flat_beta_posterior() -> None:
    # Beta(2, 1) beats Beta(1, 2) five times in six.
    posterior = believe(Evidence(np.array([1, 0]), np.array([0, 1])), textbook=True)
    assert shares(posterior, 2)[0] == pytest.approx(5 / 6, abs=0.015)
    p_best = posterior.p_best(np.arange(2), np.random.default_rng(0))
    assert p_best == pytest.approx([5 / 6, 1 / 6], abs=0.015)


def test_the_default_rule_is_random_while_the_race_is_open() -> None:
    assert (shares(believe(CLOSE), 5) > 0.01).sum() >= 3


@both_rules
def test_items_without_counts_are_equals(textbook: bool) -> None:
    posterior = believe(Evidence(np.zeros(2), np.zeros(2)), textbook=textbook)
    assert shares(posterior, 2, unknown=2) == pytest.approx([0.25] * 4, abs=0.02)
    assert posterior.p_best(np.arange(2), np.random.default_rng(0)).tolist() == [0.5, 0.5]


@both_rules
def test_only_candidates_are_chosen_and_too_few_give_a_short_list(textbook: bool) -> None:
    posterior, rng = believe(CLOSE, textbook=textbook), np.random.default_rng(0)
    choice = posterior.choose(np.array([3, 1]), 10, rng, unknown=1)
    assert sorted(choice.indices) == [1, 3, 5]
    assert choice.scores == sorted(choice.scores, reverse=True)
    assert posterior.choose(np.array([2]), 1, rng).propensities == pytest.approx([1.0])
    assert posterior.choose(np.array([], np.intp), 3, rng) == ([], [], [])


@both_rules
@pytest.mark.parametrize(
    ("successes", "failures"),
    [
        ([], []),
        ([0, 0], [10**9, 5]),
        ([10**9, 7], [0, 0]),
        ([10**9, 0], [0, 10**9]),
        ([-1, 2], [3, -1]),
    ],
)
def test_extreme_counts_give_finite_answers(
    successes: list[int], failures: list[int], textbook: bool
) -> None:
    posterior = believe(Evidence(np.array(successes), np.array(failures)), textbook=textbook)
    allowed, rng = np.arange(len(successes)), np.random.default_rng(0)
    choice = posterior.choose(allowed, 3, rng, unknown=1)
    assert np.isfinite(choice.scores).all()
    assert all(0 < each <= 1 + 1e-9 for each in choice.propensities)
    assert posterior.p_best(allowed, rng).sum() == pytest.approx(1 if successes else 0)


@both_rules
def test_the_floor_gives_every_item_its_share(textbook: bool) -> None:
    floored = shares(believe(SETTLED, floor=0.05, recheck=0, textbook=textbook), 4)
    assert floored == pytest.approx([0.85, 0.05, 0.05, 0.05], abs=0.012)
    too_high = shares(believe(SETTLED, floor=0.9, textbook=textbook), 4)
    assert too_high == pytest.approx([0.25] * 4, abs=0.02)


def test_a_settled_slot_rechecks_its_nearest_loser_most() -> None:
    assert shares(believe(SETTLED, recheck=0), 4)[0] == 1
    rechecked = shares(believe(SETTLED, recheck=0.1), 4)
    assert rechecked[0] == pytest.approx(0.9, abs=0.015)
    assert rechecked[1] > rechecked[2] > rechecked[3] > 0


@both_rules
def test_with_values_revenue_decides_and_not_the_rate(textbook: bool) -> None:
    values = np.array([1.0, 0.0, 8.0, np.nan])  # per impression: 0.2, 0, 0.4, about 0.03
    posterior = believe(
        Evidence(SETTLED.successes, SETTLED.failures, values=values), textbook=textbook
    )
    assert shares(posterior, 4, 1_000)[2] > 0.97
    assert posterior.p_best(np.arange(4), np.random.default_rng(0))[2] > 0.99


@pytest.mark.parametrize("items", [9, 1_000])
def test_a_newcomer_to_a_settled_slot_is_tried(items: int) -> None:
    rates = np.random.default_rng(3).beta(2, 98, items)
    shown = np.where(rates == rates.max(), 10**7, 2_000)
    successes = np.round(shown * rates)
    posterior = believe(Evidence(successes, shown - successes))
    assert shares(posterior, items, 2_000, unknown=1)[-1] > 0.1
