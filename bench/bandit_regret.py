"""Regret with immediate feedback: `python -m bench.bandit_regret [--peers] [PROBLEM...]`."""

import csv
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.bandit_peers import PEERS, play
from bench.bandit_report import SEEDS, print_row, with_interval
from clickloop.models.bandit.evidence import Floats
from clickloop.models.bandit.experiment import run_experiment
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.reference import CUSTOMERS, NINE_ADS

RULES = {"Default": BanditOptions(), "Textbook": BanditOptions(textbook=True)}


class Problem(NamedTuple):
    rates: list[float]
    impressions: int


def nine_ads(seed: int) -> list[Problem]:
    return [Problem(list(NINE_ADS), CUSTOMERS)] * 2_000


def hundred_ads(seed: int) -> list[Problem]:
    rates = np.random.default_rng([seed, 2]).beta(2, 98, (40, 100))
    return [Problem(each, 30_000) for each in rates.tolist()]


def upworthy(seed: int) -> list[Problem]:
    """Each headline test for its own total of impressions, its observed rates taken as true."""
    tests = defaultdict(list)
    with (Path(os.environ["CLICKLOOP_DATASETS"]) / "upworthy" / "tests.csv").open() as file:
        for arm in csv.DictReader(file):
            tests[arm["test"]].append((int(arm["clicks"]), int(arm["impressions"])))
    problems = [
        Problem([clicks / shown for clicks, shown in arms], sum(shown for _, shown in arms))
        for arms in tests.values()
    ]
    return [problems[each] for each in np.random.default_rng(seed).permutation(len(problems))]


def regrets(batches: list[list[Problem]], options: BanditOptions) -> Floats:
    """(batches, problems). Problems of like size are run side by side, each on its own draws."""
    problems = [problem for batch in batches for problem in batch]
    alike = defaultdict(list)
    for number, problem in enumerate(problems):
        alike[len(problem.rates), problem.impressions.bit_length()].append(number)
    rng, regret = np.random.default_rng(0), np.zeros(len(problems))
    for group in alike.values():
        rates, impressions = map(np.array, zip(*(problems[each] for each in group), strict=True))
        regret[group] = run_experiment(rates, impressions, len(group), options, rng).regret
    return regret.reshape(len(batches), -1)


def compare_rules(name: str, problems: Callable[[int], list[Problem]]) -> None:
    batches = [problems(seed) for seed in SEEDS]
    default, textbook = (regrets(batches, options) for options in RULES.values())
    ours, theirs = default.mean(axis=1), textbook.mean(axis=1)
    means = (with_interval(each.tolist()) for each in (ours, theirs, 100 * (1 - ours / theirs)))
    tails = (f"{np.percentile(each, 99):,.0f}" for each in (default, textbook))
    print_row(name, f"{default.size:,}", *means, *tails)


def compare_peers(name: str, problems: Callable[[int], list[Problem]], sample: int) -> None:
    """The peers are too slow for all the runs, so every learner gets the same few problems."""
    samples = [problems(seed)[:sample] for seed in SEEDS]
    cells = [
        regrets([few * 10 for few in samples], options).mean(axis=1).tolist()
        for options in RULES.values()
    ]
    for make in PEERS.values():
        runs = [
            play(make(len(rates), number), rates, impressions, number)
            for number, (rates, impressions) in enumerate(each for few in samples for each in few)
        ]
        cells.append(np.reshape(runs, (len(SEEDS), -1)).mean(axis=1).tolist())
    print_row(name, str(sample * len(SEEDS)), *map(with_interval, cells))


def main() -> None:
    suites = [("Nine ads", nine_ads, 4), ("100 ads", hundred_ads, 1), ("Upworthy", upworthy, 3)]
    if "CLICKLOOP_DATASETS" not in os.environ:
        print("CLICKLOOP_DATASETS is not set: leaving out", suites.pop()[0])
    suites = [suite for suite in suites if suite[0] in sys.argv] or suites
    if "--peers" in sys.argv:
        print_row("Problem", "Runs", *RULES, *PEERS)
        for suite in suites:
            compare_peers(*suite)
    else:
        print_row("Problem", "Runs", *RULES, "% less", "Default p99", "Textbook p99")
        for name, problems, _ in suites:
            compare_rules(name, problems)


if __name__ == "__main__":
    main()
