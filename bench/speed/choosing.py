"""Choose and learn in process, with an update after every choice, beside other bandit libraries."""

import os
import time
from functools import partial

import numpy as np

from bench.bandit_peers import PEERS, Maker, VowpalWabbit, clickloop, play
from bench.speed.harness import Bench, Disagreement, measured, print_head, print_row

PEERS_AT_THEIR_QUICKEST = PEERS | {
    "Vowpal Wabbit": partial(VowpalWabbit, explorer="--epsilon 0.05")
}
GAMES = {9: 10_000, 1_000: 2_000}  # ads, and the impressions of one game
LEAST_SECONDS = 2  # of games, for each player
PLAIN_CASE, PLAIN_IMPRESSIONS = [0.05, 0.05, 0.9, 0.05], 2_000


def run(bench: Bench) -> None:
    players = {"clickloop": clickloop, **PEERS_AT_THEIR_QUICKEST}
    for name, make in players.items():
        require_learning(name, make)
    print_head("Ads", "Library", "Wall µs an impression", "CPU µs", "Times clickloop's CPU")
    for ads, impressions in GAMES.items():
        times = {
            name: microseconds(make, ads, bench.scaled(impressions), LEAST_SECONDS * bench.scale)
            for name, make in players.items()
        }
        for name, (wall, cpu) in times.items():
            ratio = cpu / times["clickloop"][1]
            print_row(f"{ads:,}", name, f"{wall:,.1f}", f"{cpu:,.1f}", f"{ratio:,.1f}")


def require_learning(name: str, make: Maker) -> None:
    """The rules differ, but each must find an ad that is far ahead. This also warms it up."""
    regret = play(make(len(PLAIN_CASE), 0), PLAIN_CASE, PLAIN_IMPRESSIONS, seed=0)
    at_random = PLAIN_IMPRESSIONS * (max(PLAIN_CASE) - np.mean(PLAIN_CASE))
    if regret > at_random / 2:
        raise Disagreement(f"{name} has regret {regret:.0f}, and random choice {at_random:.0f}")


def microseconds(make: Maker, ads: int, impressions: int, seconds: float) -> tuple[float, float]:
    """Wall and CPU time an impression, over whole games that start with no knowledge."""
    games, until = 0, time.perf_counter() + seconds
    with measured(os.getpid()) as cost:
        while not games or time.perf_counter() < until:
            rates = np.random.default_rng(games).beta(2, 18, ads).tolist()
            play(make(ads, games), rates, impressions, seed=games)
            games += 1
    return 1e6 * cost.wall / (games * impressions), 1e6 * cost.cpu / (games * impressions)
