"""CPU time to choose and learn in process, and to serve: `python -m bench.bandit_speed`."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from bench.bandit_peers import PEERS, VowpalWabbit, clickloop, play
from bench.bandit_report import SEEDS, print_row, with_interval
from clickloop.models.bandit.evidence import Evidence
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.policy import Bandit

REQUESTS_PER_POSTERIOR = 200


def microseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return 1e6 * (time.process_time() - started)


def choose_and_learn() -> None:
    makers = {"clickloop": clickloop, **PEERS}
    makers["Vowpal Wabbit"] = partial(VowpalWabbit, explorer="--epsilon 0.05")
    print_row("µs to choose and learn", *makers)
    for items, steps in (9, 3_000), (1_000, 300):
        cells = []
        for make in makers.values():
            times = []
            for seed in SEEDS:
                rates = np.random.default_rng(seed).beta(2, 18, items).tolist()
                player = make(items, seed)
                play(player, rates, max(items, steps), seed)  # past any round of first tries
                times.append(microseconds(partial(play, player, rates, steps, seed + 9)) / steps)
            cells.append(with_interval(times))
        print_row(f"{items:,} items", *cells)


def serving_times(items: int, k: int, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    shown = rng.integers(0, 400, items)
    successes = rng.binomial(shown, rng.beta(2, 18, items))
    bandit, allowed = Bandit(BanditOptions()), np.arange(items)
    evidence = Evidence(successes, shown - successes)
    posterior = bandit.believe(evidence)
    answer = partial(posterior.choose, allowed, k, rng)
    return [
        microseconds(partial(bandit.believe, evidence)),
        microseconds(answer),
        microseconds(lambda: [answer() for _ in range(REQUESTS_PER_POSTERIOR)])
        / REQUESTS_PER_POSTERIOR,
    ]


def serve() -> None:
    print_row("µs to serve", "A new posterior", "Its first answer", "Each later answer")
    for items, k in (9, 1), (9, 9), (1_000, 1), (1_000, 100), (100_000, 1), (100_000, 100):
        columns = zip(*(serving_times(items, k, seed) for seed in SEEDS), strict=True)
        print_row(f"{k} of {items:,}", *(with_interval(times, digits=0) for times in columns))


if __name__ == "__main__":
    serve()
    choose_and_learn()
