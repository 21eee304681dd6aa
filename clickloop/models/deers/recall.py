"""Narrows a large catalogue to the items worth scoring for one user."""

import numpy as np

from clickloop.models.deers.arrays import Flags, Floats, Ints, starts_of_runs


class Recall:
    """Indexes n items by their category, their Q for a new user and, if any, their own embedding.

    `category` and `q` are [n], `embedded` indexes the items that `embeddings` describes.
    """

    def __init__(self, category: Ints, q: Floats, embedded: Ints, embeddings: Floats) -> None:
        self._categories, numbers = np.unique(category, return_inverse=True)
        by_category = np.lexsort((-q, numbers))
        rank = np.empty(len(q), dtype=np.intp)
        rank[by_category] = np.arange(len(q)) - starts_of_runs(numbers[by_category])
        self._best = np.argsort(-q, kind="stable")
        # The best of each category, then the second best of each, and so on.
        self._in_turns = np.lexsort((-q, rank))
        self._category_in_turns = numbers[self._in_turns]
        self._embedded = embedded
        self._embeddings = embeddings

    def shortlist(self, size: int, allowed: Flags, liked: Ints, taste: Floats) -> Ints:
        """Up to `size` allowed items, a quarter each: the best of the `liked` categories, the
        nearest to `taste`, the best of every category, and the best of all.
        """
        is_liked = np.isin(self._categories, liked)
        sources = (
            self._in_turns[is_liked[self._category_in_turns]],
            self._embedded[np.argsort(-(self._embeddings @ taste))],
            self._in_turns,
            self._best,
        )
        open_to_us = allowed.copy()
        found: list[Ints] = []
        for quarter, source in enumerate(sources, start=1):
            room = size * quarter // len(sources) - sum(map(len, found))
            found.append(_first_open(source, open_to_us, room))
            open_to_us[found[-1]] = False
        return np.concatenate(found)


def _first_open(ranked: Ints, is_open: Flags, count: int) -> Ints:
    head = ranked[: 8 * count]  # nearly always enough, and far less to look through
    found = head[is_open[head]]
    return (found if len(found) >= count else ranked[is_open[ranked]])[:count]
