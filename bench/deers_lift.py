"""DEERS beside its rivals and its own ablations: `python -m bench.deers_lift TABLE [ROW...]`.

Each row is a mean over seeds with its 95% interval. A seed fixes the shop as well as the policy.
"""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.bandit_report import print_row
from bench.deers_shop import HISTORY_LENGTH, Deers, Policy, Thompson, learning_curve
from clickloop.mapping import Mapping
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.evaluation.scoring import Quality, baseline_qualities, deers_quality
from clickloop.models.evaluation.split import Split, attributed, split_by_time
from clickloop.models.history import Showing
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
SHAPES: dict[str, dict[str, Any]] = {  # arguments of `in_shop`
    "lists of 5": {"marks": [20_000], "k": 5},
    "1% click rate": {"marks": [20_000], "click_rate": 0.01, "visits": 6_000},
    "100,000 items": {"marks": [10_000], "items": 100_000, "categories": 50},
}
CURVE = (3_000, 10_000, 30_000, 100_000)
SHORT_RUN = (5_000,)
LONG_HISTORY = 50
# Student's t at 97.5%, from 2 seeds up; beyond these it is close to the last.
STUDENT_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26)

MakePolicy = Callable[[Shop, int], Policy]
Row = Callable[[int], Iterable[float]]  # from a seed to its figures


class Table(NamedTuple):
    title: str
    rows: dict[str, Row]
    digits: int = 2


def deers(**settings: Any) -> MakePolicy:
    return partial(Deers, hyperparameters=Hyperparameters(**settings))


def vowpal_wabbit(shop: Shop, seed: int) -> Policy:
    from bench.deers_peers import VowpalWabbit  # needs the `bench` extra

    return VowpalWabbit(shop, seed)


def in_shop(
    make: MakePolicy | None, marks: Sequence[int], k: int = 1, visits: int = 1_000, **shape: Any
) -> Row:
    """Without a policy, the items are drawn at random."""

    def rewards(seed: int) -> Iterable[float]:
        shop = Shop(seed, **shape)
        if make is None:
            return [shop.random_baseline(5 * visits, k).reward]
        return learning_curve(shop, make(shop, seed), marks, k, visits)

    return rewards


@cache
def ranklens_log() -> tuple[list[list[Showing]], dict[str, str]]:
    if not (folder := os.environ.get("CLICKLOOP_DATASETS")):
        raise SystemExit("set CLICKLOOP_DATASETS to the folder that holds ranklens/")
    file = Path(folder, "ranklens", "events.jsonl.gz")
    log = WholeLog.of(LogFile(file, translator("metarank", Mapping())))
    return attributed(log.events, log.busiest_slot(), Settings()), log.categories


@cache
def ranklens_split(history_length: int) -> Split:
    return split_by_time(ranklens_log()[0], Slot().visit_gap, history_length)


@cache
def ranklens_baselines(history_length: int, seed: int) -> dict[str, Quality]:
    return baseline_qualities(ranklens_split(history_length), seed)


def counting_on_ranklens(name: str, history_length: int = HISTORY_LENGTH) -> Row:
    return lambda seed: ranklens_baselines(history_length, seed)[name]


def deers_on_ranklens(**settings: Any) -> Row:
    h = Hyperparameters(**settings)
    return lambda seed: deers_quality(ranklens_split(h.history_length), ranklens_log()[1], h, seed)


def reward_after(marks: Sequence[int]) -> str:
    return f"Reward per visit after {', '.join(f'{mark:,}' for mark in marks)} impressions"


POLICIES = {"random": None, "Thompson sampling": Thompson, "DEERS": deers()}
RIVALS = {"discount 0": deers(discount=0.0), "Vowpal Wabbit": vowpal_wabbit}
TABLES = {
    "curve": Table(
        reward_after(CURVE),
        {name: in_shop(make, CURVE) for name, make in (POLICIES | RIVALS).items()},
    ),
    "shapes": Table(
        "Reward per visit",
        {
            f"{shop}: {name}": in_shop(make, **shape)
            for shop, shape in SHAPES.items()
            for name, make in POLICIES.items()
        },
        digits=3,
    ),
    "ablations": Table(
        reward_after(SHORT_RUN),
        {name: in_shop(deers(**settings), SHORT_RUN) for name, settings in ABLATIONS.items()},
    ),
    "ranklens": Table(
        "MAP and NDCG@40",
        {
            **{name: counting_on_ranklens(name) for name in ("random", "popularity", "item_knn")},
            **{name: deers_on_ranklens(**settings) for name, settings in ABLATIONS.items()},
            "long histories: item_knn": counting_on_ranklens("item_knn", LONG_HISTORY),
            "long histories: DEERS": deers_on_ranklens(history_length=LONG_HISTORY),
        },
        digits=4,
    ),
}


def with_intervals(by_seed: Sequence[Sequence[float]], digits: int) -> list[str]:
    values = np.array(by_seed)
    t = STUDENT_T[min(len(values) - 2, len(STUDENT_T) - 1)]
    margins = t * values.std(axis=0, ddof=1) / np.sqrt(len(values))
    return [
        f"{m:.{digits}f} ± {e:.{digits}f}" for m, e in zip(values.mean(0), margins, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="only rows whose names start so")
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="N")
    parser.add_argument("--first-seed", type=int, default=1, help="tune on 101 and up")
    arguments = parser.parse_args()
    title, rows, digits = TABLES[arguments.table]
    for start in arguments.rows:
        if not any(name.startswith(start) for name in rows):
            parser.error(f"no row starts with {start!r}; there are: {'; '.join(rows)}")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    torch.set_num_threads(1)
    print(title)
    for name, row in rows.items():
        if name.startswith(tuple(arguments.rows) or ""):
            print_row(name, *with_intervals([list(row(seed)) for seed in seeds], digits))


if __name__ == "__main__":
    main()
