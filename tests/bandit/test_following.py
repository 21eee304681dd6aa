"""The bandit in a closed loop with rates that change and outcomes that come late."""

import numpy as np
import pytest

from bench.bandit_changes import BEST, exact_delay, impressions_until, spread_delay
from bench.bandit_stream import Delay, Stream
from clickloop.clock import DAY, HOUR, MINUTE, SECOND
from clickloop.models.bandit.evidence import Evidence
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.policy import Bandit
from clickloop.models.bandit.reference import NINE_ADS

YEAR = 365 * DAY


def after_a_million(took: int, options: BanditOptions | None = None) -> Stream:
    stream = Stream(NINE_ADS, 0, took / 1_000_000, options=options)
    stream.serve(4_000, batch=100)
    stream.serve(36_000, batch=2_000)
    assert stream.serve(960_000, batch=20_000)[BEST] > 0.95
    return stream


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize("took", [7 * DAY, MINUTE], ids=["week", "minute"])
def test_traffic_leaves_the_best_ad_when_it_halves(took: int, restart: bool) -> None:
    stream = after_a_million(took)
    if restart:
        stream.restart()
    stream.rates[BEST] /= 2
    stream.serve(10_000, batch=500)
    shares = stream.serve(10_000, batch=500)
    assert shares[BEST] < 0.1
    assert shares.argmax() == np.argmax(stream.rates)


def test_the_textbook_rule_stays_with_an_ad_that_has_halved() -> None:
    stream = after_a_million(MINUTE, BanditOptions(textbook=True))
    stream.rates[BEST] /= 2
    assert stream.serve(20_000, batch=1_000)[BEST] > 0.9


def test_a_new_process_learns_of_an_earlier_collapse_from_the_buckets() -> None:
    stream = after_a_million(7 * DAY)
    stream.rates[BEST] /= 2
    stream.show(np.full(10_000, BEST))
    stream.restart()
    assert stream.serve(250)[BEST] < 0.05


def test_an_ad_that_recovers_wins_its_traffic_back() -> None:
    stream = after_a_million(MINUTE)
    stream.rates[BEST] = 0.05
    assert stream.serve(20_000, batch=1_000)[BEST] < 0.3
    stream.rates[BEST] = 0.3
    assert impressions_until(stream, lambda shares: shares[BEST] > 0.5, 2_000) < 100_000


def test_a_loser_that_becomes_best_is_found_again() -> None:
    stream = after_a_million(MINUTE)
    stream.rates[1] = 0.35
    assert impressions_until(stream, lambda shares: shares[1] > 0.5, 2_000) < 100_000


@pytest.mark.parametrize("arrival_lag", [0, YEAR], ids=["live", "retold"])
@pytest.mark.parametrize(
    "delay", [exact_delay(3 * HOUR), spread_delay(3 * HOUR)], ids=["exact", "spread"]
)
@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_late_outcomes_neither_starve_nor_flood_a_newcomer(
    rate: float, delay: Delay, arrival_lag: int
) -> None:
    stream = Stream(NINE_ADS, 1, HOUR / 2_000, delay)
    stream.arrival_lag = arrival_lag
    stream.serve(48_000, batch=1_000)
    stream.rates.append(rate)
    early, late = stream.serve(16_000)[-1], stream.serve(4_000)[-1]
    if rate > max(NINE_ADS):
        assert late > 0.8
    else:
        assert 0 < early < 0.06
        assert late < 0.02


@pytest.mark.parametrize("delay", [5 * SECOND, 3 * HOUR])
def test_old_events_replayed_today_count_in_full(delay: int) -> None:
    stream = Stream([0.2, 0.1], 0, SECOND, exact_delay(delay))
    stream.arrival_lag = YEAR
    stream.show(np.zeros(20_000, np.intp))
    stream.show(np.ones(5_000, np.intp))  # by the stream's own clock, none of these is due
    stream.wait(DAY)
    posterior = stream.bandit.believe(stream.evidence())
    choice = posterior.choose(np.arange(2), 2, stream.rng)
    assert choice.indices == [0, 1]
    assert choice.scores == pytest.approx([0.2, 0.1], abs=0.015)


def test_clicks_that_lag_by_seconds_in_heavy_traffic_are_not_a_change_of_rate() -> None:
    stream = Stream(NINE_ADS, 0, SECOND / 2_000, spread_delay(3 * SECOND))
    stream.serve(80_000, batch=1_000)
    assert stream.serve(40_000, batch=1_000)[BEST] > 0.9


def test_a_backfill_of_impressions_and_then_their_clicks_is_not_a_change_of_rate() -> None:
    bandit, rates = Bandit(BanditOptions()), np.array([0.2, 0.1])
    for shown in range(0, 100_001, 2_000):
        bandit.believe(Evidence(np.zeros(2), np.full(2, shown), newest=shown, now=DAY))
    for part in np.linspace(0, 1, 50):
        successes = np.round(100_000 * rates * part)
        posterior = bandit.believe(
            Evidence(successes, 100_000 - successes, newest=100_000, now=DAY)
        )
    choice = posterior.choose(np.arange(2), 2, np.random.default_rng(0))
    assert choice.scores == pytest.approx(rates, abs=0.01)


def test_after_a_reset_the_bandit_answers_as_a_new_one_would() -> None:
    stream = after_a_million(MINUTE)
    stream.rates[BEST] /= 2
    stream.serve(5_000)
    evidence = Evidence(np.arange(9), np.full(9, 50))
    old, new = (
        bandit.believe(evidence).choose(np.arange(9), 9, np.random.default_rng(0))
        for bandit in (stream.bandit, Bandit(BanditOptions()))
    )
    assert old == new
