"""Other libraries' bandits with the two verbs of our `Learner`. Needs the `bench` extra."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from clickloop.models.bandit.learner import Learner


class Player(Protocol):
    def choose(self) -> int: ...

    def learn(self, item: int, success: bool) -> None: ...


class River:
    """Thompson sampling with a flat Beta prior."""

    def __init__(self, items: int, seed: int) -> None:
        from river import bandit, proba

        self._items = list(range(items))
        self._policy = bandit.ThompsonSampling(reward_obj=proba.Beta(), seed=seed)

    def choose(self) -> int:
        return int(self._policy.pull(self._items))

    def learn(self, item: int, success: bool) -> None:
        self._policy.update(item, success)


class MabWiser:
    """Thompson sampling with a flat Beta prior."""

    def __init__(self, items: int, seed: int) -> None:
        from mabwiser.mab import MAB, LearningPolicy

        self._bandit = MAB(list(range(items)), LearningPolicy.ThompsonSampling(), seed=seed)
        self._bandit.fit([], [])

    def choose(self) -> int:
        return int(self._bandit.predict())

    def learn(self, item: int, success: bool) -> None:
        self._bandit.partial_fit([item], [int(success)])


class VowpalWabbit:
    """`--cb_explore`. Bagging is its nearest to Thompson sampling, and had the least regret of
    the explorers tried; epsilon-greedy is its quickest."""

    def __init__(self, items: int, seed: int, explorer: str = "--bag 5") -> None:
        from vowpalwabbit import Workspace

        self._model = Workspace(f"--cb_explore {items} {explorer} --quiet --random_seed {seed}")
        self._rng = np.random.default_rng(seed)
        self._chance = 1.0

    def choose(self) -> int:
        chances = self._model.predict("| ")
        edges = np.cumsum(chances)
        item = int(edges.searchsorted(self._rng.random() * edges[-1]))
        self._chance = chances[item]
        return item

    def learn(self, item: int, success: bool) -> None:
        self._model.learn(f"{item + 1}:{-int(success)}:{self._chance} | ")


Maker = Callable[[int, int], Player]  # from the number of items and a seed
PEERS: dict[str, Maker] = {"River": River, "MABWiser": MabWiser, "Vowpal Wabbit": VowpalWabbit}


def clickloop(items: int, seed: int) -> Player:
    return Learner(items, np.random.default_rng(seed))


def play(player: Player, rates: list[float], impressions: int, seed: int) -> float:
    """The regret, with each outcome learnt before the next choice."""
    best, regret = max(rates), 0.0
    for mood in np.random.default_rng([seed, 1]).random(impressions).tolist():
        item = player.choose()
        player.learn(item, mood < rates[item])
        regret += best - rates[item]
    return regret
