"""Narrows a large catalogue to the items worth scoring for one user."""

from collections.abc import Callable

import numpy as np

from clickloop.models.deers.arrays import Flags, Floats, Ints, starts_of_runs


class Recall:
    """Indexes n items by their category, their Q for a new user and, if any, their own embedding.

    `category` and `q` are [n], `embedded` indexes the items that `embeddings` describes.
    """

    def __init__(self, category: Ints, q: Floats, embedded: Ints, embeddings: Floats) -> None:
        categories, numbers = np.unique(category, return_inverse=True)
        self._category_numbers = {each: number for number, each in enumerate(categories.tolist())}
        by_category = np.lexsort((-q, numbers))
        rank = np.empty(len(q), dtype=np.intp)
        rank[by_category] = np.arange(len(q)) - starts_of_runs(numbers[by_category])
        self._best = np.argsort(-q, kind="stable")
        # The best of each category, then the second best of each, and so on.
        self._in_turns = np.lexsort((-q, rank))
        self._whose_turn = numbers[self._in_turns]
        self._embedded = embedded
        self._embeddings = embeddings.T.copy()  # long rows are quicker to multiply

    def shortlist(self, size: int, allowed: Flags, liked: Ints, taste: Floats) -> Ints:
        """Up to `size` allowed items, a quarter each: the best of the `liked` categories, the
        nearest to `taste`, the best of every category, and the best of all.
        """
        is_open = allowed.copy()
        sources: list[Callable[[int], Ints]] = [
            lambda room: self._best_liked(liked, is_open, room),
            lambda room: self._nearest(taste, is_open, room),
            lambda room: _first(self._in_turns, is_open, room),
            lambda room: _first(self._best, is_open, room),
        ]
        found: list[Ints] = []
        for quarter, source in enumerate(sources, start=1):
            found.append(source(size * quarter // len(sources) - sum(map(len, found))))
            is_open[found[-1]] = False
        return np.concatenate(found)

    def _best_liked(self, liked: Ints, is_open: Flags, count: int) -> Ints:
        numbers = self._category_numbers
        known = {numbers[each] for each in liked.tolist() if each in numbers}
        if not known:
            return self._in_turns[:0]
        is_liked = np.zeros(len(numbers), dtype=bool)
        is_liked.put(list(known), True)

        def fitting(reach: int) -> Ints:
            ranked = self._in_turns[:reach].compress(is_liked.take(self._whose_turn[:reach]))
            return ranked.compress(is_open.take(ranked))

        # Twice what is enough, if categories are of one size.
        return _widening(fitting, count, len(is_open), min(2 * len(numbers) // len(known), 16))

    def _nearest(self, taste: Floats, is_open: Flags, count: int) -> Ints:
        (among,) = is_open.take(self._embedded).nonzero()
        if len(among) > count:
            distance = (-taste).dot(self._embeddings).take(among)
            among = among.take(distance.argpartition(count)[:count])
        return self._embedded.take(among)


def _first(ranked: Ints, is_open: Flags, count: int) -> Ints:
    def fitting(reach: int) -> Ints:
        return ranked[:reach].compress(is_open.take(ranked[:reach]))

    return _widening(fitting, count, len(ranked), times=4)


def _widening(fitting: Callable[[int], Ints], count: int, length: int, times: int) -> Ints:
    """The first `count` that fit. They are nearly always among so many times as many."""
    reach = times * count
    while len(found := fitting(reach)) < count and reach < length:
        reach *= 4
    return found[:count]
