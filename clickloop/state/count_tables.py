"""Read a slot's tables of counts, whole or for some items, into arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickloop.backends.store import Fields, Store
from clickloop.state.layout import FAILURES, SUCCESSES, worker_shard

ITEMS_AT_ONCE = 10_000  # summed over the partitions that are read whole in one call

Ints = NDArray[np.int64]
Asked = tuple[str, Sequence[bytes] | None]  # a table, and which of its fields unless all


class Column(NamedTuple):
    """Numbers from some of a table's fields."""

    codes: Ints  # an item's index; for counts twice that, and one more for successes
    numbers: Ints

    def patched(self, newer: "Column") -> "Column":
        """Fields are only ever deleted with their table."""
        is_kept = np.isin(self.codes, newer.codes, invert=True, kind="table")
        return Column(*(np.append(old[is_kept], new) for old, new in zip(self, newer, strict=True)))


class Numbering:
    """A slot's items. Each keeps its index, and new ones are appended."""

    def __init__(self) -> None:
        self.items: list[str] = []
        self.index: dict[str, int] = {}
        self._count_codes: dict[bytes, int] = {}
        self._item_codes: dict[bytes, int] = {}

    def number(self, item: str) -> int:
        if item not in self.index:
            self.items.append(item)
            self.index[item] = len(self.items) - 1
        return self.index[item]

    def by_item(self, table: Fields) -> Column:
        return _column(table, self._item_codes, lambda item: self.number(item.decode()))

    def counts(self, table: Fields) -> Column:
        def code(name: bytes) -> int:
            return 2 * self.number(name.partition(b":")[2].decode()) + name.startswith(SUCCESSES)

        return _column(table, self._count_codes, code)

    def summed(self, counts: list[Column]) -> tuple[Ints, Ints]:
        """Each item's successes and failures."""
        totals = np.zeros(2 * len(self.items), np.int64)
        for each in counts:
            np.add.at(totals, each.codes, each.numbers)
        return totals[1::2].copy(), totals[::2].copy()


def count_fields(items: Sequence[bytes]) -> list[bytes]:
    return [kind + item for item in items for kind in (SUCCESSES, FAILURES)]


def in_groups(partitions: list[int], items: int) -> Iterator[list[int]]:
    size = max(ITEMS_AT_ONCE // items, 1) if items else 1
    return (partitions[at : at + size] for at in range(0, len(partitions), size))


def read_tables(store: Store, asked: Mapping[int, Sequence[Asked]]) -> dict[int, list[Fields]]:
    """By partition, in two calls at most."""
    flat = [(worker_shard("bandit", n), *table) for n, each in asked.items() for table in each]
    whole = iter(store.read([(shard, table) for shard, table, fields in flat if fields is None]))
    parts = iter(store.get_each([(s, {t: fields}) for s, t, fields in flat if fields is not None]))
    tables = (
        next(whole) if fields is None else _present(fields, next(parts)[table])
        for _, table, fields in flat
    )
    return {partition: list(islice(tables, len(each))) for partition, each in asked.items()}


def _present(fields: Sequence[bytes], values: list[bytes | None]) -> Fields:
    return {name: value for name, value in zip(fields, values, strict=True) if value is not None}


def _column(table: Fields, codes: dict[bytes, int], code: Callable[[bytes], int]) -> Column:
    """`codes` keeps the `code` of each field."""
    try:
        coded = np.fromiter(map(codes.__getitem__, table), np.int64, len(table))
    except KeyError:
        codes |= {name: code(name) for name in table if name not in codes}
        return _column(table, codes, code)
    return Column(coded, np.fromiter(map(int, table.values()), np.int64, len(table)))
