"""Sum one slot's counts over the partitions, reading again only what has changed."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from clickloop.backends.store import Store
from clickloop.models.bandit.evidence import Evidence
from clickloop.state import layout
from clickloop.state.checkpoint import Checkpoint
from clickloop.state.count_tables import (
    Asked,
    Column,
    Ints,
    Numbering,
    count_fields,
    in_groups,
    read_tables,
)
from clickloop.state.layout import Series
from clickloop.state.time_counts import TimeCounts
from clickloop.state.touches import Place, Touched, read_touches

FEW_ITEMS = 100  # of a partition: reading them all is as quick as finding out which to read


@dataclass
class _Part:
    """What one partition held at its last reading."""

    place: Place
    newest: int
    counts: Column
    shown: Column
    delays: dict[int, int]
    read_at: float = field(default_factory=time.monotonic)


class SlotCounts(Numbering):
    """Not for two threads at once."""

    def __init__(self, store: Store, series: Series) -> None:
        super().__init__()
        self.series = series
        self.categories: dict[str, str] = {}  # as events gave them
        self.version = 0  # rises with every change that is read
        self._store = store
        self._parts: dict[int, _Part] = {}
        self._by_time = TimeCounts(store, series, self)

    def refresh(self, checkpoints: Sequence[Checkpoint | None], seconds: float | None) -> None:
        """Read what has changed. Partitions that must be read whole go stalest first, for about
        so long or else all of them."""
        deadline = time.monotonic() + seconds if seconds else float("inf")
        slot = self.series.slot
        heads = {n: each for n, each in enumerate(checkpoints) if each and slot in each.slots}
        for partition in self._parts.keys() - heads.keys():
            del self._parts[partition]
            self._by_time.forget(partition)
            self.version += 1

        changed, spans = set(heads), {}
        for partition, part in self._parts.items():
            place = Place.of(heads[partition], slot)
            if place.token == part.place.token:
                changed.remove(partition)
                part.place = place
            elif len(part.shown.codes) > FEW_ITEMS:
                spans[partition] = part.place, place
        touches = read_touches(self._store, slot, spans) if spans else {}
        if touches:
            self._read_parts(heads, touches)
        stalest_first = sorted(changed - touches.keys(), key=self._read_at)
        for group in in_groups(stalest_first, len(self.items)):
            self._read_parts(heads, dict.fromkeys(group))
            if time.monotonic() > deadline:
                return

    def refresh_buckets(self) -> None:
        """Bring the counts by time up to the last `refresh`, at most once a second."""
        before = self._by_time.tiers
        try:
            self._by_time.refresh()
        finally:
            self.version += self._by_time.tiers is not before

    def evidence(self, now: int) -> Evidence:
        successes, failures = self.summed([part.counts for part in self._parts.values()])
        delays: Counter[int] = Counter()
        for part in self._parts.values():
            delays.update(part.delays)
        newest = max((part.newest for part in self._parts.values()), default=0)
        return Evidence(successes, failures, self._by_time.tiers, delays, newest, now)

    def last_shown(self) -> Ints:
        """The minute of each item's latest impression; -1 if it has had none."""
        minutes = np.full(len(self.items), -1)
        for part in self._parts.values():
            np.maximum.at(minutes, *part.shown)
        return minutes

    def _read_at(self, partition: int) -> float:
        return self._parts[partition].read_at if partition in self._parts else 0.0

    def _read_parts(
        self, heads: Mapping[int, Checkpoint], touches: Mapping[int, Touched | None]
    ) -> None:
        series, slot = self.series, self.series.slot
        asked: dict[int, list[Asked]] = {}
        for partition, touched in touches.items():
            items = list(touched.items) if touched else None
            asked[partition] = [
                (series.counts, None if items is None else count_fields(items)),
                (layout.shown(slot), items),
                (layout.categories(slot), items),
                (series.delays, None),
            ]
        for partition, tables in read_tables(self._store, asked).items():
            counts, shown, categories, delays = tables
            named = {item.decode(): category.decode() for item, category in categories.items()}
            if not named.items() <= self.categories.items():
                self.categories = self.categories | named
            head = heads[partition]
            part = _Part(
                Place.of(head, slot),
                head.slots[slot].newest.get(series.meaning, 0),
                shown=self.by_item(shown),
                counts=self.counts(counts),
                delays={int(number): int(count) for number, count in delays.items()},
            )
            if touched := touches[partition]:
                part.counts = self._parts[partition].counts.patched(part.counts)
                part.shown = self._parts[partition].shown.patched(part.shown)
            self._parts[partition] = part
            self._by_time.note_change(partition, touched)
        self.version += 1
