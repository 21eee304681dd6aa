"""Narrows a large catalogue to the items worth scoring for one user."""

from collections.abc import Callable

import numpy as np

from clickloop.models.deers.arrays import Flags, Floats, Ints, starts_of_runs


class Recall:
    """Indexes n items by their category, their Q for a new user and, if any, their own embedding.

    `category` and `q` are [n], `embedded` indexes the items that `embeddings` describes.
    """

    def __init__(self, category: Ints, q: Floats, embedded: Ints, embeddings: Floats) -> None:
        categories, self._category = np.unique(category, return_inverse=True)
        self._category_numbers = {each: number for number, each in enumerate(categories.tolist())}
        by_category = np.lexsort((-q, self._category))
        rank = np.empty(len(q), dtype=np.intp)
        rank[by_category] = np.arange(len(q)) - starts_of_runs(self._category[by_category])
        self._best = np.argsort(-q, kind="stable")
        # The best of each category, then the second best of each, and so on.
        self._in_turns = np.lexsort((-q, rank))
        self._embedded = embedded
        self._embeddings = embeddings

    def shortlist(self, size: int, allowed: Flags, liked: Ints, taste: Floats) -> Ints:
        """Up to `size` allowed items, a quarter each: the best of the `liked` categories, the
        nearest to `taste`, the best of every category, and the best of all.
        """
        numbers, is_open = self._category_numbers, allowed.copy()
        is_liked = np.zeros(len(numbers), dtype=bool)
        is_liked[[numbers[each] for each in liked.tolist() if each in numbers]] = True

        def is_open_and_liked(items: Ints) -> Flags:
            return is_open.take(items) & is_liked.take(self._category.take(items))

        sources: list[tuple[Ints, Callable[[Ints], Flags]]] = [
            (self._in_turns if is_liked.any() else self._in_turns[:0], is_open_and_liked),
            (self._embedded[np.argsort(self._embeddings @ -taste)], is_open.take),
            (self._in_turns, is_open.take),
            (self._best, is_open.take),
        ]
        found: list[Ints] = []
        for quarter, (ranked, fits) in enumerate(sources, start=1):
            room = size * quarter // len(sources) - sum(map(len, found))
            found.append(_first(ranked, fits, room))
            is_open[found[-1]] = False
        return np.concatenate(found)


def _first(ranked: Ints, fits: Callable[[Ints], Flags], count: int) -> Ints:
    reach = 8 * count  # nearly always enough, and far less to look through
    while len(found := ranked[:reach][fits(ranked[:reach])]) < count and reach < len(ranked):
        reach *= 8
    return found[:count]
