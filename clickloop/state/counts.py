"""Sum one slot's counts over the partitions, reading again only what has changed."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickloop.backends.store import Fields, Store
from clickloop.models.bandit.evidence import BucketCounts, Evidence
from clickloop.state import layout
from clickloop.state.checkpoint import Checkpoint, SlotState
from clickloop.state.layout import SUCCESSES, Series

Bucket = tuple[str, int]  # tier, number
BUCKET_SECONDS = 1.0  # between readings of a partition's buckets
ITEMS_AT_ONCE = 10_000  # summed over the partitions that are read in one call


class Cells(NamedTuple):
    """Numbers for some of the slot's items."""

    indices: NDArray[np.intp]
    successes: NDArray[np.int64]
    failures: NDArray[np.int64]


@dataclass
class _Part:
    """What one partition held at its last reading."""

    token: str
    newest: int
    counts: Cells
    shown: tuple[NDArray[np.intp], NDArray[np.int64]]
    delays: dict[int, int]
    read_at: float = field(default_factory=time.monotonic)


@dataclass
class _PartBuckets:
    token: str = ""
    read_at: float = 0.0
    buckets: dict[Bucket, tuple[bytes, Cells]] = field(default_factory=dict)


class SlotCounts:
    """Not for two threads at once. An item keeps its index, and new items are appended."""

    def __init__(self, store: Store, series: Series) -> None:
        self.series = series
        self.items: list[str] = []
        self.index: dict[str, int] = {}
        self.categories: dict[str, str] = {}  # as events gave them
        self.version = 0  # rises with every change that is read
        self._store = store
        self._parts: dict[int, _Part] = {}
        self._bucket_parts: defaultdict[int, _PartBuckets] = defaultdict(_PartBuckets)
        self._buckets: dict[str, dict[int, BucketCounts]] = {}
        self._by_field: dict[bytes, int] = {}
        self._by_name: dict[bytes, int] = {}

    def number(self, item: str) -> int:
        if item not in self.index:
            self.items.append(item)
            self.index[item] = len(self.items) - 1
        return self.index[item]

    def refresh(self, checkpoints: Sequence[Checkpoint | None], seconds: float | None) -> None:
        """Read the changed partitions, stalest first, for about so long or else all of them."""
        deadline = time.monotonic() + seconds if seconds else float("inf")
        slot = self.series.slot
        states = {n: c.slots[slot] for n, c in enumerate(checkpoints) if c and slot in c.slots}
        for partition in self._parts.keys() - states.keys():
            del self._parts[partition]
            self._sum_buckets(self._bucket_parts.pop(partition, _PartBuckets()).buckets)
            self.version += 1
        changed = [
            partition
            for partition, state in states.items()
            if partition not in self._parts or self._parts[partition].token != state.token
        ]
        for group in self._groups(sorted(changed, key=self._read_at)):
            series = self.series
            tables = series.counts, layout.shown(slot), layout.categories(slot), series.delays
            for partition, read in self._read(dict.fromkeys(group, tables)).items():
                self._parts[partition] = self._part(states[partition], *read)
            self.version += 1
            if time.monotonic() > deadline:
                return

    def refresh_buckets(self) -> None:
        """Bring the counts by time up to the last `refresh`, at most once a second."""
        held, read_by = self._bucket_parts, time.monotonic() - BUCKET_SECONDS
        due = [
            partition
            for partition, part in self._parts.items()
            if held[partition].token != part.token and held[partition].read_at < read_by
        ]
        for group in self._groups(due):
            self._sum_buckets(self._read_buckets(group))
            self.version += 1

    def evidence(self, now: int) -> Evidence:
        successes, failures = _summed([p.counts for p in self._parts.values()], len(self.items))
        delays: Counter[int] = Counter()
        for part in self._parts.values():
            delays.update(part.delays)
        newest = max((part.newest for part in self._parts.values()), default=0)
        return Evidence(successes, failures, self._buckets, delays, newest, now)

    def last_shown(self) -> NDArray[np.int64]:
        """The minute of each item's latest impression; -1 if it has had none."""
        minutes = np.full(len(self.items), -1)
        for indices, shown in (part.shown for part in self._parts.values()):
            minutes[indices] = np.maximum(minutes[indices], shown)
        return minutes

    def _read_at(self, partition: int) -> float:
        return self._parts[partition].read_at if partition in self._parts else 0.0

    def _groups(self, partitions: list[int]) -> Iterator[list[int]]:
        while partitions:
            count = max(ITEMS_AT_ONCE // len(self.items), 1) if self.items else 1
            yield partitions[:count]
            partitions = partitions[count:]

    def _part(
        self, state: SlotState, counts: Fields, shown: Fields, categories: Fields, delays: Fields
    ) -> _Part:
        named = {item.decode(): category.decode() for item, category in categories.items()}
        if not named.items() <= self.categories.items():
            self.categories = self.categories | named
        indices = _coded(shown, self._by_name, lambda item: self.number(item.decode()))
        histogram = {int(number): int(count) for number, count in delays.items()}
        newest = state.newest.get(self.series.meaning, 0)
        return _Part(
            state.token, newest, self._cells(counts), (indices, _numbers(shown)), histogram
        )

    def _read_buckets(self, partitions: list[int]) -> set[Bucket]:
        """Returns those that have changed or gone."""
        tokens, stale = {}, {}
        listings = self._read(dict.fromkeys(partitions, (self.series.buckets,)))
        for partition, (listed,) in listings.items():
            known = self._bucket_parts[partition].buckets
            tokens[partition] = own = {_bucket(name): token for name, token in listed.items()}
            stale[partition] = [b for b in own if b not in known or known[b][0] != own[b]]
        tables = self._read(
            {n: [self.series.bucket(*b) for b in each] for n, each in stale.items()}
        )

        changed: set[Bucket] = set()
        for partition, own in tokens.items():
            held, read = self._bucket_parts[partition], tables[partition]
            changed.update(stale[partition], held.buckets.keys() - own.keys())
            held.buckets = {b: each for b, each in held.buckets.items() if b in own}
            for bucket, table in zip(stale[partition], read, strict=True):
                held.buckets[bucket] = own[bucket], self._cells(table)
            held.token, held.read_at = self._parts[partition].token, time.monotonic()
        return changed

    def _sum_buckets(self, changed: Iterable[Bucket]) -> None:
        tiers = {tier: dict(buckets) for tier, buckets in self._buckets.items()}
        for tier, number in changed:
            held = (part.buckets.get((tier, number)) for part in self._bucket_parts.values())
            tiers.setdefault(tier, {}).pop(number, None)
            if cells := [each[1] for each in held if each]:
                successes, failures = _summed(cells, len(self.items))
                some = np.flatnonzero(successes + failures)
                tiers[tier][number] = BucketCounts(some, successes[some], failures[some])
        self._buckets = tiers

    def _read(self, tables: Mapping[int, Sequence[str]]) -> dict[int, list[Fields]]:
        """By partition, in one call."""
        places = [(layout.worker_shard("bandit", n), t) for n, each in tables.items() for t in each]
        read = iter(self._store.read(places))
        return {partition: list(islice(read, len(each))) for partition, each in tables.items()}

    def _cells(self, table: Fields) -> Cells:
        def code(name: bytes) -> int:
            return 2 * self.number(name.partition(b":")[2].decode()) + name.startswith(SUCCESSES)

        indices, is_success = np.divmod(_coded(table, self._by_field, code), 2)
        numbers = _numbers(table)
        return Cells(indices, numbers * is_success, numbers * (1 - is_success))


def _coded(
    table: Fields, codes: dict[bytes, int], code: Callable[[bytes], int]
) -> NDArray[np.intp]:
    """The `code` of each field, which `codes` keeps."""
    try:
        return np.fromiter(map(codes.__getitem__, table), np.intp, len(table))
    except KeyError:
        codes |= {name: code(name) for name in table if name not in codes}
        return _coded(table, codes, code)


def _numbers(table: Fields) -> NDArray[np.int64]:
    return np.fromiter(map(int, table.values()), np.int64, len(table))


def _bucket(name: bytes) -> Bucket:
    tier, _, number = name.decode().partition(":")
    return tier, int(number)


def _summed(cells: list[Cells], size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    successes, failures = np.zeros(size, np.int64), np.zeros(size, np.int64)
    for each in cells:
        np.add.at(successes, each.indices, each.successes)
        np.add.at(failures, each.indices, each.failures)
    return successes, failures
