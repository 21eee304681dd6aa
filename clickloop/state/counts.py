"""Sum one slot's counts over the partitions, reading again only what has changed."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickloop.backends.store import Fields, Store
from clickloop.models.bandit.evidence import BucketCounts, Evidence
from clickloop.state import layout
from clickloop.state.checkpoint import Checkpoint
from clickloop.state.layout import SUCCESSES, Series

Bucket = tuple[str, int]  # tier, number
BUCKET_SECONDS = 1.0  # between readings of a partition's buckets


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
        for partition in sorted(states, key=self._read_at):
            token, part = states[partition].token, self._parts.get(partition)
            if part is None or part.token != token:
                newest = states[partition].newest.get(self.series.meaning, 0)
                self._parts[partition] = self._read_part(partition, token, newest)
                self.version += 1
                if time.monotonic() > deadline:
                    return

    def refresh_buckets(self) -> None:
        """Bring the counts by time up to the last `refresh`, at most once a second."""
        for partition, part in self._parts.items():
            held = self._bucket_parts[partition]
            if held.token != part.token and time.monotonic() > held.read_at + BUCKET_SECONDS:
                self._sum_buckets(self._read_buckets(partition, held))
                held.token, held.read_at = part.token, time.monotonic()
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

    def _read_part(self, partition: int, token: str, newest: int) -> _Part:
        slot, series = self.series.slot, self.series
        tables = series.counts, layout.shown(slot), layout.categories(slot), series.delays
        counts, shown, categories, delays = self._read(partition, tables)
        named = {item.decode(): category.decode() for item, category in categories.items()}
        if not named.items() <= self.categories.items():
            self.categories = self.categories | named
        indices = np.array([self.number(item.decode()) for item in shown], dtype=np.intp)
        histogram = {int(number): int(count) for number, count in delays.items()}
        return _Part(token, newest, self._cells(counts), (indices, _numbers(shown)), histogram)

    def _read_buckets(self, partition: int, held: _PartBuckets) -> set[Bucket]:
        """Returns those that have changed or gone."""
        (listed,) = self._read(partition, [self.series.buckets])
        tokens = {_bucket(name): token for name, token in listed.items()}
        kept = {b: each for b, each in held.buckets.items() if tokens.get(b) == each[0]}
        stale = [bucket for bucket in tokens if bucket not in kept]
        tables = self._read(partition, [self.series.bucket(*bucket) for bucket in stale])
        fresh = {b: (tokens[b], self._cells(table)) for b, table in zip(stale, tables, strict=True)}
        changed = fresh.keys() | (held.buckets.keys() - kept.keys())
        held.buckets = kept | fresh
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

    def _read(self, partition: int, tables: Iterable[str]) -> list[Fields]:
        shard = layout.worker_shard("bandit", partition)
        return self._store.read([(shard, table) for table in tables])

    def _cells(self, table: Fields) -> Cells:
        for name in table.keys() - self._by_field.keys():
            index = self.number(name.partition(b":")[2].decode())
            self._by_field[name] = 2 * index + name.startswith(SUCCESSES)
        codes = np.fromiter(map(self._by_field.__getitem__, table), np.intp, len(table))
        indices, is_success = np.divmod(codes, 2)
        numbers = _numbers(table)
        return Cells(indices, numbers * is_success, numbers * (1 - is_success))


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
