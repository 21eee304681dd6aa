"""Changing rates, newcomers and late outcomes: `python -m bench.bandit_changes [SCENARIO...]`."""

import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from bench.bandit_report import SEEDS, print_row, with_interval
from bench.bandit_stream import Delay, Stream, no_delay
from clickloop.clock import DAY, HOUR, MINUTE, SECOND
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.reference import NINE_ADS

MILLION = 1_000_000
BEST = NINE_ADS.index(max(NINE_ADS))
GIVE_UP = 300_000
Figures = dict[str, float]


def settled(seed: int, options: BanditOptions, took: int, delay: Delay = no_delay) -> Stream:
    stream = Stream(NINE_ADS, seed, took / MILLION, delay, options)
    stream.serve(5_000, batch=50)
    stream.serve(45_000, batch=500)
    stream.serve(950_000, batch=5_000)
    return stream


def impressions_until(stream: Stream, done: Callable[[np.ndarray], bool], step: int) -> int:
    steps = range(step, GIVE_UP + 1, step)
    return next((served for served in steps if done(stream.serve(step))), GIVE_UP)


def best_halves(seed: int, options: BanditOptions, took: int) -> Figures:
    stream = settled(seed, options, took)
    lost = stream.regret
    stream.rates[BEST] /= 2
    first = stream.serve(20_000)[BEST]
    return {
        "regret over the million": lost,
        "its % of the next 20,000": 100 * first,
        "its % of the 20,000 after": 100 * stream.serve(20_000)[BEST],
    }


def loser_rises(seed: int, options: BanditOptions, loser: int) -> Figures:
    stream = settled(seed, options, took=7 * DAY)
    stream.rates[loser] = 0.3
    found = impressions_until(stream, lambda shares: shares[loser] > 0.5, step=2_000)
    return {"impressions until it has most traffic": found}


def exact_delay(span: int) -> Delay:
    return lambda rng, count: np.full(count, float(span))


def spread_delay(mean: int) -> Delay:
    return lambda rng, count: rng.exponential(mean, count)


def newcomer(seed: int, options: BanditOptions, rate: float, delay: Delay) -> Figures:
    """10,000 impressions an hour; the new ad comes after a day."""
    stream = Stream(NINE_ADS, seed, HOUR / 10_000, delay, options)
    stream.serve(240_000, batch=1_000)
    stream.rates.append(rate)
    stream.regret = 0.0
    early = stream.serve(30_000, batch=500)[-1]
    stream.serve(60_000, batch=500)
    late = stream.serve(30_000, batch=500)[-1]
    return {"its % of hours 0-3": 100 * early, "of hours 9-12": 100 * late, "regret": stream.regret}


def busy_with_lagging_clicks(seed: int, options: BanditOptions) -> Figures:
    stream = Stream(NINE_ADS, seed, SECOND / 2_000, spread_delay(3 * SECOND), options)
    stream.serve(200_000, batch=500)
    return {"regret over 200,000": stream.regret}


def daily_cycle(seed: int, options: BanditOptions) -> Figures:
    """All rates swing together by 30%, so the best ad stays the best."""
    stream = Stream(NINE_ADS, seed, HOUR / 4_000, options=options)
    for hour in range(4 * 24):
        swing = 1 + 0.3 * math.sin(2 * math.pi * hour / 24)
        stream.rates = [rate * swing for rate in NINE_ADS]
        stream.serve(4_000, batch=100 if hour == 0 else 1_000)
    return {"regret over 384,000": stream.regret}


SCENARIOS: dict[str, Callable[[int, BanditOptions], Figures]] = {
    "halves, week": partial(best_halves, took=7 * DAY),
    "halves, minute": partial(best_halves, took=MINUTE),
    "rises, 0.05 to 0.30": partial(loser_rises, loser=0),
    "rises, 0.16 to 0.30": partial(loser_rises, loser=3),
    "new 0.30, no delay": partial(newcomer, rate=0.3, delay=no_delay),
    "new 0.30, 3h exactly": partial(newcomer, rate=0.3, delay=exact_delay(3 * HOUR)),
    "new 0.05, 3h exactly": partial(newcomer, rate=0.05, delay=exact_delay(3 * HOUR)),
    "new 0.30, 3h on average": partial(newcomer, rate=0.3, delay=spread_delay(3 * HOUR)),
    "new 0.05, 3h on average": partial(newcomer, rate=0.05, delay=spread_delay(3 * HOUR)),
    "busy": busy_with_lagging_clicks,
    "daily cycle": daily_cycle,
}


def main(wanted: list[str]) -> None:
    print_row("Scenario", "Figure", "Default", "Textbook")
    for name, scenario in SCENARIOS.items():
        if wanted and not any(word in name for word in wanted):
            continue
        rules = [
            [scenario(seed, BanditOptions(textbook=textbook)) for seed in SEEDS]
            for textbook in (False, True)
        ]
        for figure in rules[0][0]:
            print_row(
                name, figure, *(with_interval([run[figure] for run in runs]) for runs in rules)
            )


if __name__ == "__main__":
    main(sys.argv[1:])
