"""Rankers that only count. Each gives a score to every item of a case."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import repeat

from clickloop.models.evaluation.split import Case
from clickloop.models.trail import Trail

PRIOR_IMPRESSIONS, PRIOR_CLICKS = 10, 2  # the prior is worth at least both
NEIGHBOUR_WEIGHT, REPEAT_WEIGHT = 1.0, 2.5  # in overall click rates


class Baselines:
    def __init__(self, training: Iterable[Trail]) -> None:
        self._shown: Counter[str] = Counter()
        self._clicks: Counter[str] = Counter()
        self._clickers: dict[str, set[int]] = defaultdict(set)
        self._similarity = cache(self._cosine)
        for user, trail in enumerate(training):
            for showing in trail.showings:
                if not showing.shown:
                    continue
                self._shown.update(showing.items)
                for index in showing.feedback:
                    self._clicks[showing.items[index]] += 1
                    self._clickers[showing.items[index]].add(user)
        self._overall = (self._clicks.total() + 1) / (self._shown.total() + 2)
        self._prior = max(PRIOR_IMPRESSIONS, PRIOR_CLICKS / self._overall)

    def popularity(self, case: Case) -> list[float]:
        """The click rate, smoothed towards that of all items."""
        return [
            (self._clicks[item] + self._prior * self._overall) / (self._shown[item] + self._prior)
            for item in case.items
        ]

    def item_knn(self, case: Case) -> list[float]:
        """The click rate, raised by the likeness to the user's clicks and by being one of them."""
        weight = NEIGHBOUR_WEIGHT / math.sqrt(len(case.clicked) or 1)
        affinities = (
            weight * sum(map(self._similarity, repeat(item), case.clicked))
            + REPEAT_WEIGHT * (item in case.clicked)
            for item in case.items
        )
        return [
            rate + self._overall * affinity
            for rate, affinity in zip(self.popularity(case), affinities, strict=True)
        ]

    def _cosine(self, item: str, other: str) -> float:
        """Between the sets of users who clicked each. A repeat is rewarded apart."""
        if item == other:
            return 0.0
        ours, theirs = self._clickers[item], self._clickers[other]
        return len(ours & theirs) / math.sqrt((len(ours) + 1) * (len(theirs) + 1))
