import subprocess
import sys

import numpy as np
import pytest

from clickloop.models.lift import measure_lift


def test_a_doubled_rate_is_a_return_of_one_with_its_extra_revenue() -> None:
    lift = measure_lift([(2_000, 8_000)], [(100, 900)], price=200)
    assert lift is not None
    assert lift.relative_return == pytest.approx(1.0)
    assert lift.extra_successes == pytest.approx(1_000)
    assert lift.extra_revenue == pytest.approx(200_000)
    assert 0.6 < lift.low < 1.0 < lift.high < 1.5


def test_a_policy_worse_than_random_has_a_negative_return() -> None:
    lift = measure_lift([(0, 1_000)], [(100, 900)])
    assert lift is not None
    assert lift.low == lift.relative_return == -1
    assert -1 < lift.high < -0.9
    assert lift.extra_successes == pytest.approx(-100)


@pytest.mark.parametrize("counts", [(0, 0, 5, 5), (5, 5, 0, 0), (5, 5, 0, 100)])
def test_there_is_no_lift_without_a_base_to_compare_with(counts: tuple[int, int, int, int]) -> None:
    assert measure_lift([counts[:2]], [counts[2:]]) is None


@pytest.mark.parametrize(("rate", "base", "held_out"), [(0.2, 0.1, 2_000), (0.012, 0.01, 1_000)])
def test_the_interval_holds_the_true_return_19_times_in_20(
    rate: float, base: float, held_out: int
) -> None:
    rng = np.random.default_rng(0)
    draws = rng.binomial([20_000, held_out], [rate, base], (4_000, 2)).tolist()
    lifts = [measure_lift([(ours, 20_000 - ours)], [(its, held_out - its)]) for ours, its in draws]
    covered = [lift.low <= rate / base - 1 <= lift.high for lift in lifts if lift]
    assert 0.935 < np.mean(covered) < 0.97


def test_the_interval_allows_for_users_whose_impressions_go_together() -> None:
    rng = np.random.default_rng(0)

    def groups(users: int) -> list[tuple[int, int]]:
        successes = rng.binomial(100, rng.beta(0.5, 4.5, (24, users))).sum(axis=1)
        return [(won, 100 * users - won) for won in successes.tolist()]

    lifts = [measure_lift(groups(100), groups(10)) for _ in range(1_000)]
    assert 0.92 < np.mean([lift.low <= 0 <= lift.high for lift in lifts if lift]) < 0.97


def test_lift_needs_no_numpy() -> None:
    code = "import sys, clickloop.models.lift; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
