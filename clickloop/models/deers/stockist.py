"""Turns the names of items into what the network takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from struct import Struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickloop.models.deers.arrays import Floats
from clickloop.models.deers.exploration import novelty
from clickloop.models.deers.model import Counted, Header
from clickloop.models.deers.q_function import Features, Items, QFunction
from clickloop.models.deers.rates import CLICKS, RATES

Sequences = tuple[Sequence[str], Sequence[str]]  # clicked and skipped, oldest first
Histories = Sequence[Sequences]
_FIELDS = len(Items._fields)
_PACKED = Struct(f"{_FIELDS}q")
Rows = NDArray[np.uint8]  # an item's `Features` packed in each, as one piece is quickest to fetch


class Stock(NamedTuple):
    rows: Rows
    novelty: Floats  # [n]

    @staticmethod
    def joined(parts: list["Stock"]) -> "Stock":
        return Stock._make(map(np.concatenate, zip(*parts, strict=True)))


class Directory(dict[str | None, bytes]):
    """Each item's fields of `Items`, packed. It keeps those with a category or an embedding."""

    def __init__(self, header: Header, categories: Mapping[str, str]) -> None:
        super().__init__({None: bytes(_PACKED.size)})
        self.categories, self._header = categories, header

    def __missing__(self, item: str) -> bytes:
        row, category = self._header.item_rows.get(item, 0), self.categories.get(item)
        if category is None:
            packed = _PACKED.pack(_key(item), 0, row, 0)
        else:
            category_row = self._header.category_rows.get(category, 0)
            packed = _PACKED.pack(_key(item), _key(category), row, category_row)
        if row or category is not None:
            self[item] = packed
        return packed

    def described(self, items: Iterable[str | None], *shape: int) -> Items:
        packed = b"".join(map(self.__getitem__, items))
        fields = np.frombuffer(packed, np.int64).reshape(-1, *shape, _FIELDS)
        return Items(fields[..., 0], fields[..., 1], fields[..., 2], fields[..., 3])

    def histories(self, histories: Histories) -> Items:
        """[B, 2, N]"""
        length = self._header.hyperparameters.history_length
        items: list[str | None] = []
        for history in histories:
            for sequence in history:
                items += [None] * (length - len(sequence))
                items += sequence[-length:]
        return self.described(items, 2, length)


class Stockist:
    def __init__(self, header: Header, counted: Counted, network: QFunction) -> None:
        self._counted, self._network = counted, network
        inputs = header.hyperparameters.embedding_size + RATES
        traits = network.weight("traits.of_item").shape[1]
        fields = [("keys", "i8", (2,)), ("inputs", "f4", (inputs,)), ("traits", "f4", (traits,))]
        self._record = np.dtype(fields, align=True)
        self._item_numbers = _numbered(header.items)
        self._category_numbers = _numbered(header.categories)

    def stock(self, items: Sequence[str], directory: Directory, optimism: float) -> Stock:
        """An item without counts has its category's rates."""
        counted, named = self._counted, map(directory.categories.get, items)
        item = np.fromiter(_numbers(self._item_numbers, items), np.intp)
        category = np.fromiter(_numbers(self._category_numbers, named), np.intp)
        rates = np.where(item[:, None], counted.item_rates[item], counted.category_rates[category])
        rates[:, CLICKS] += optimism * counted.click_doubt[item]
        rows = np.zeros((len(items), self._record.itemsize), np.uint8)
        features = self._network.features(directory.described(items), rates)
        for field, value in zip(self.features(rows), features, strict=True):
            field[...] = value
        return Stock(rows, novelty(counted.shown[item].astype(np.float64)))

    def features(self, rows: Rows) -> Features:
        """Views, not copies."""
        records = rows.view(self._record)[..., 0]
        return Features(records["keys"], records["inputs"], records["traits"])

    def side_by_side(self, lists: Sequence[Rows]) -> Features:
        """[B, K], with the shorter lists padded."""
        if len(lists) == 1:
            return self.features(lists[0][None])
        rows = np.zeros((len(lists), max(map(len, lists)), self._record.itemsize), np.uint8)
        for padded, each in zip(rows, lists, strict=True):
            padded[: len(each)] = each
        return self.features(rows)


def _key(name: str) -> int:
    """A hash will do: it is only ever compared."""
    return hash(name) ^ len(name) or 1


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, start=1)}


def _numbers(numbered: Mapping[Any, int], names: Iterable[str | None]) -> Iterator[int]:
    return map(numbered.get, names, repeat(0))
