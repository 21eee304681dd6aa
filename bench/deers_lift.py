"""DEERS beside its rivals and its own ablations: `python -m bench.deers_lift TABLE`.

Each row is a mean over seeds with its 95% interval. A seed fixes the shop as well as the policy.
"""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.deers_shop import Deers, Policy, Thompson, learning_curve
from clickloop.mapping import Mapping
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.evaluation.scoring import baseline_qualities, deers_quality
from clickloop.models.evaluation.split import attributed, split_by_time
from clickloop.producers.formats import translator
from clickloop.producers.log_file import LogFile
from clickloop.producers.shop import Shop
from clickloop.producers.whole_log import WholeLog
from clickloop.settings import Settings, Slot

ABLATIONS: dict[str, dict[str, Any]] = {
    "DEERS": {},
    "no skipped list": {"use_skips": False},
    "no traits": {"use_traits": False},
    "no pairwise term": {"pairwise_weight": 0.0},
    "squared pairwise term": {"pairwise": "squared"},
    "no GRU": {"use_gru": False},
    "no separate layers": {"separate_layers": False},
    "discount 0": {"discount": 0.0},
    "plain network": {"network": "plain"},
}
SHAPES: dict[str, dict[str, Any]] = {  # arguments of `shop_rows`
    "lists of 5": {"marks": [20_000], "k": 5},
    "1% click rate": {"marks": [20_000], "click_rate": 0.01},
    "100,000 items": {"marks": [10_000], "items": 100_000, "categories": 50},
}
CURVE = (3_000, 10_000, 30_000, 100_000)
SHORT_RUN = (5_000,)
LONG_HISTORY = 50
# Student's t at 97.5%, from 2 seeds up; beyond these it is close to the last.
STUDENT_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)

MakePolicy = Callable[[Shop, int], Policy]


def print_row(name: str, runs: Iterable[Iterable[float]], digits: int = 2) -> None:
    values = np.array([list(run) for run in runs])
    t = STUDENT_T[min(len(values) - 2, len(STUDENT_T) - 1)]
    margins = t * values.std(axis=0, ddof=1) / np.sqrt(len(values))
    cells = [
        f"{m:.{digits}f} ± {e:.{digits}f}" for m, e in zip(values.mean(0), margins, strict=True)
    ]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def deers(**settings: Any) -> MakePolicy:
    return partial(Deers, hyperparameters=Hyperparameters(**settings))


def vowpal_wabbit(shop: Shop, seed: int) -> Policy:
    from bench.deers_peers import VowpalWabbit  # needs the `bench` extra

    return VowpalWabbit(shop, seed)


def shop_rows(
    policies: dict[str, MakePolicy],
    seeds: range,
    marks: Sequence[int],
    k: int = 1,
    **shape: Any,
) -> None:
    print(f"Reward per visit after {', '.join(f'{mark:,}' for mark in marks)} impressions")
    print_row("random", ([Shop(seed, **shape).random_baseline(5_000, k).reward] for seed in seeds))
    for name, make in policies.items():
        shops = {seed: Shop(seed, **shape) for seed in seeds}
        curves = (learning_curve(shop, make(shop, seed), marks, k) for seed, shop in shops.items())
        print_row(name, curves)


def curve(seeds: range) -> None:
    rivals = {"Thompson sampling": Thompson, "Vowpal Wabbit": vowpal_wabbit}
    shop_rows({"DEERS": deers(), "discount 0": deers(discount=0.0), **rivals}, seeds, CURVE)


def ablations(seeds: range) -> None:
    shop_rows({name: deers(**each) for name, each in ABLATIONS.items()}, seeds, SHORT_RUN)


def shapes(seeds: range) -> None:
    for name, shape in SHAPES.items():
        print(name)
        shop_rows({"Thompson sampling": Thompson, "DEERS": deers()}, seeds, **shape)


def ranklens_rows(seeds: range, variants: dict[str, Hyperparameters], history_length: int) -> None:
    if not (folder := os.environ.get("CLICKLOOP_DATASETS")):
        raise SystemExit("set CLICKLOOP_DATASETS to the folder that holds ranklens/")
    file = Path(folder, "ranklens", "events.jsonl.gz")
    log = WholeLog.of(LogFile(file, translator("metarank", Mapping())))
    users = attributed(log.events, log.busiest_slot(), Settings())
    split = split_by_time(users, Slot().visit_gap, history_length)
    print(f"MAP and NDCG@40 over {len(split.cases):,} lists, with histories of {history_length}")
    baselines = [baseline_qualities(split, seed) for seed in seeds]
    for name in baselines[0]:
        print_row(name, (qualities[name] for qualities in baselines), digits=4)
    for name, h in variants.items():
        print_row(name, (deers_quality(split, log.categories, h, s) for s in seeds), digits=4)


def ranklens(seeds: range) -> None:
    variants = {name: Hyperparameters(**settings) for name, settings in ABLATIONS.items()}
    ranklens_rows(seeds, variants, Hyperparameters().history_length)


def ranklens_long(seeds: range) -> None:
    ranklens_rows(seeds, {"DEERS": Hyperparameters(history_length=LONG_HISTORY)}, LONG_HISTORY)


if __name__ == "__main__":
    tables = {
        table.__name__: table for table in (curve, ablations, shapes, ranklens, ranklens_long)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    tables[arguments.table](range(1, arguments.seeds + 1))
