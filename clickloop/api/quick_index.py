"""Find most of many items at once. In a large dict, each in turn would wait for the memory."""

from collections.abc import Sequence
from operator import length_hint

import numpy as np
from numpy.typing import NDArray

from clickloop.models.bandit.evidence import Indices


class QuickIndex:
    """Two hash tables with one item a cell. About one item in a hundred gets a cell in neither.

    Python's hash has 64 bits and a secret key. It is that of a string's bytes in memory, which
    "B0" and "あ" share; with the length added, equal hashes mean equal items.
    """

    def __init__(self, items: Sequence[str], start: "QuickIndex | None" = None) -> None:
        """`start` indexes the first of the same items."""
        known = start._hashes[:-1] if start else _hashes([])
        hashes = np.append(known, _hashes(items[len(known) :]))
        self.size = len(hashes)
        self._tables: list[tuple[int, NDArray[np.int32]]] = []
        left = np.arange(self.size)
        for shift in 0, 32:
            table = np.full(4 << len(left).bit_length(), self.size, np.int32)
            cells = _cells(hashes[left], shift, len(table))
            table[cells] = left
            left = left[table[cells] != left]
            self._tables.append((shift, table))
        self._hashes: Indices = np.append(hashes, 0)  # the last is for an empty cell

    def find(self, items: Sequence[object]) -> Indices:
        """The index of each, or `size` for one that must be looked up some other way."""
        hashes = _hashes(items)
        found = self._look_in(*self._tables[0], hashes)
        if len(missed := (found == self.size).nonzero()[0]):
            found[missed] = self._look_in(*self._tables[1], hashes[missed])
        return found

    def _look_in(self, shift: int, table: NDArray[np.int32], hashes: Indices) -> Indices:
        found = table.take(_cells(hashes, shift, len(table))).astype(np.intp)
        found[self._hashes.take(found) != hashes] = self.size
        return found


def _cells(hashes: Indices, shift: int, count: int) -> Indices:
    return (hashes >> shift) & (count - 1)


def _hashes(items: Sequence[object]) -> Indices:
    hashes = np.fromiter(map(hash, items), np.intp, len(items))
    return hashes + np.fromiter(map(length_hint, items), np.intp, len(items))
