"""One slot's counts by impression time, summed over the partitions."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from clickloop.backends.store import Store
from clickloop.models.bandit.evidence import BucketCounts
from clickloop.state.count_tables import Column, Numbering, count_fields, in_groups, read_tables
from clickloop.state.layout import Series
from clickloop.state.touches import Touched

Bucket = tuple[str, int]  # tier, number
BUCKET_SECONDS = 1.0  # between readings of a partition


@dataclass
class _Part:
    is_behind: bool = True
    touched: Touched | None = None  # since the last reading, if that is known
    read_at: float = 0.0
    buckets: dict[Bucket, tuple[str, Column]] = field(default_factory=dict)  # with their tokens


class TimeCounts:
    """It reads the partitions that it is told have changed."""

    def __init__(self, store: Store, series: Series, numbering: Numbering) -> None:
        self.tiers: dict[str, dict[int, BucketCounts]] = {}  # replaced, never changed
        self._store = store
        self._series = series
        self._numbering = numbering
        self._parts: defaultdict[int, _Part] = defaultdict(_Part)

    def note_change(self, partition: int, touched: Touched | None) -> None:
        part = self._parts[partition]
        part.is_behind = True
        if part.touched and touched:
            part.touched.items.update(touched.items)
            part.touched.tokens.update(touched.tokens)
        else:
            part.touched = None

    def forget(self, partition: int) -> None:
        self._sum(self._parts.pop(partition).buckets)

    def refresh(self) -> None:
        read_by = time.monotonic() - BUCKET_SECONDS
        due = [n for n, part in self._parts.items() if part.is_behind and part.read_at < read_by]
        changed: set[Bucket] = set()
        try:
            for group in in_groups(due, len(self._numbering.items)):
                changed |= self._read(group)
        finally:
            if changed:
                self._sum(changed)

    def _read(self, partitions: list[int]) -> set[Bucket]:
        """Returns those that have changed or gone."""
        listings = read_tables(self._store, {n: [(self._series.buckets, None)] for n in partitions})
        tokens = {
            partition: {_bucket(name): token.decode() for name, token in listed.items()}
            for partition, (listed,) in listings.items()
        }
        stale = {n: _stale_fields(self._parts[n], tokens[n]) for n in partitions}
        asked = {
            partition: [(self._series.bucket(*bucket), fields) for bucket, fields in own.items()]
            for partition, own in stale.items()
        }
        changed: set[Bucket] = set()
        for partition, tables in read_tables(self._store, asked).items():
            part, listed_tokens = self._parts[partition], tokens[partition]
            changed.update(stale[partition], part.buckets.keys() - listed_tokens.keys())
            buckets = {b: each for b, each in part.buckets.items() if b in listed_tokens}
            for bucket, table in zip(stale[partition], tables, strict=True):
                token, counts = listed_tokens[bucket], self._numbering.counts(table)
                if part.touched and bucket in buckets:
                    counts = buckets[bucket][1].patched(counts)
                    if token not in part.touched.tokens:
                        token = ""  # of a later commit, whose items are still to be read
                buckets[bucket] = token, counts
            part.buckets, part.read_at = buckets, time.monotonic()
            part.is_behind, part.touched = False, Touched()
        return changed

    def _sum(self, changed: Iterable[Bucket]) -> None:
        tiers = {tier: dict(buckets) for tier, buckets in self.tiers.items()}
        for tier, number in changed:
            held = (part.buckets.get((tier, number)) for part in self._parts.values())
            tiers.setdefault(tier, {}).pop(number, None)
            if counts := [each[1] for each in held if each]:
                successes, failures = self._numbering.summed(counts)
                some = np.flatnonzero(successes + failures)
                tiers[tier][number] = BucketCounts(some, successes[some], failures[some])
        self.tiers = tiers


def _stale_fields(part: _Part, tokens: dict[Bucket, str]) -> dict[Bucket, list[bytes] | None]:
    """Of each bucket that has changed, what to read; None for all."""
    touched = count_fields(list(part.touched.items)) if part.touched else None
    return {
        bucket: touched if bucket in part.buckets else None
        for bucket, token in tokens.items()
        if bucket not in part.buckets or part.buckets[bucket][0] != token
    }


def _bucket(name: bytes) -> Bucket:
    tier, _, number = name.decode().partition(":")
    return tier, int(number)
