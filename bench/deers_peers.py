"""Vowpal Wabbit's contextual bandit as a policy in the simulated shop."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from vowpalwabbit import Workspace

from bench.deers_shop import Customer
from clickloop.models.deers.stockist import Histories
from clickloop.producers.shop import Reaction, Shop

# The categories of both sequences cross the candidate's, and a repeated item is flagged. The rate
# and the dropped linear terms were the best of four settings, on another shop than those reported.
OPTIONS = (
    "--cb_explore_adf --epsilon 0.05 --cb_type mtr -q CK -q SK --quiet"
    " -l 0.05 --ignore_linear C --ignore_linear S"
)


class VowpalWabbit:
    """Sees the histories that DEERS sees, and learns from each reward at once. Single items."""

    def __init__(self, shop: Shop, seed: int, options: str = OPTIONS) -> None:
        self._workspace = Workspace(f"{options} --random_seed {seed}")
        self._items, self._categories = list(shop.products), dict(shop.catalogue)
        self._index = {item: index for index, item in enumerate(self._items)}
        self._actions = [f"|I {item} |K {category}" for item, category in shop.catalogue]
        self._rng = np.random.default_rng(seed)
        self._pending: list[tuple[str, str, float]] = []

    def choose(self, histories: Histories, k: int) -> list[list[str]]:
        self._pending, lists = [], []
        for clicked, skipped in histories:
            shared = f"shared |C {self._features(clicked)} |S {self._features(skipped)}"
            actions = list(self._actions)
            for name, sequence in (("clicked", clicked), ("skipped", skipped)):
                for item, times in Counter(sequence).items():
                    actions[self._index[item]] += f" |R {name}:{times}"
            chances = np.array(self._workspace.predict([shared, *actions]))
            chosen = self._rng.choice(len(actions), p=chances / chances.sum())
            self._pending.append((shared, actions[chosen], chances[chosen]))
            lists.append([self._items[chosen]])
        return lists

    def observe(self, user: int, items: list[str], reactions: list[Reaction]) -> None:
        # The `mtr` reduction regresses on the chosen action alone. Leaving the others out halves
        # the time, and scales every importance weight by the same factor.
        shared, action, chance = self._pending[user]
        self._workspace.learn([shared, f"0:{-reactions[0].reward}:{chance} {action}"])

    def train(self, customers: Sequence[Customer]) -> None:
        pass

    def _features(self, sequence: Sequence[str]) -> str:
        counts = Counter(self._categories[item] for item in sequence)
        return " ".join(f"{category}:{n / len(sequence):.2f}" for category, n in counts.items())
