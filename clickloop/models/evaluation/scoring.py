"""Train DEERS on a split, and score it beside the baselines."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clickloop.errors import BadInput
from clickloop.models.deers.arrays import Flags, Floats
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.learner import Learner
from clickloop.models.deers.ranker import Ranker
from clickloop.models.evaluation.baselines import Baselines
from clickloop.models.evaluation.split import Case, Split

NDCG_DEPTH = 40
GAINS = 1 / np.log2(np.arange(NDCG_DEPTH) + 2)  # by rank
CASES_AT_ONCE = 512


class Quality(NamedTuple):
    map: float
    ndcg40: float


def baseline_qualities(split: Split, seed: int) -> dict[str, Quality]:
    baselines = Baselines(split.training)
    rankers: dict[str, Callable[[Case], ArrayLike]] = {
        "random": lambda case: np.zeros(len(case.items)),  # ties are broken at random
        "popularity": baselines.popularity,
        "item_knn": baselines.item_knn,
    }
    return {
        name: quality_of(split.cases, map(ranker, split.cases), seed)
        for name, ranker in rankers.items()
    }


def deers_quality(
    split: Split,
    categories: Mapping[str, str],
    hyperparameters: Hyperparameters,
    seed: int,
    device: str = "cpu",
) -> Quality:
    """Raises BadInput if the split gives no model that the trainer would publish."""
    learner = Learner(hyperparameters, seed, device)
    trails = [(trail, split.cutoff) for trail in split.training]
    report = learner.train(trails, categories, split.visit_gap, keep_going=lambda: True)
    if report is None:
        raise BadInput("too few impressions or clicks before the split to train on")
    if report.flaw:
        raise BadInput(f"training gave an unusable model: {report.flaw}")
    ranker = Ranker(learner.export())
    scores: list[Floats] = []
    for start in range(0, len(split.cases), CASES_AT_ONCE):
        cases = split.cases[start : start + CASES_AT_ONCE]
        histories = [(case.clicked, case.skipped) for case in cases]
        scores += ranker.q_values(histories, [case.items for case in cases], categories)
    return quality_of(split.cases, scores, seed)


def quality_of(cases: Iterable[Case], scores: Iterable[ArrayLike], seed: int) -> Quality:
    """Ties are broken at random: the shown order would lend a ranker the old policy's skill."""
    rng = np.random.default_rng(seed)
    qualities = []
    for case, own in zip(cases, scores, strict=True):
        hits = case.relevant[np.lexsort((rng.random(len(case.items)), -np.asarray(own)))]
        qualities.append((average_precision(hits), ndcg(hits)))
    return Quality(*np.mean(qualities, axis=0).tolist())


def average_precision(hits: Flags) -> float:
    ranks = np.flatnonzero(hits) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum()) / len(ranks)


def ndcg(hits: Flags) -> float:
    gains = GAINS[: len(hits)]
    return float(gains[hits[:NDCG_DEPTH]].sum() / gains[: hits.sum()].sum())
