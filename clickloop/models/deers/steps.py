"""From a trail to visits, transitions and competitors. Nothing else derives them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clickloop.models.deers.arrays import Flags, Ints, starts_of_runs
from clickloop.models.history import Entry, Showing
from clickloop.models.trail import Trail

SKIP, CLICK, ORDER = range(3)
# What follows a step. An open step is the last so far of a visit that may yet go on.
GOES_ON, ENDS, OPEN = range(3)
NO_ITEM = 0
NO_COMPETITOR = -1

Step = list[Showing]  # the showings of one list


class Numbering(dict[str, int]):
    """Numbers names from 1 as they are first asked for."""

    def __missing__(self, name: str) -> int:
        self[name] = number = len(self) + 1
        return number


class Steps(NamedTuple):
    """S lists holding I impressions, in order. A step that goes on leads to the next row."""

    state: Ints  # [S, 2, N] clicked and skipped items, oldest first, padded on the left
    ts: Ints  # [S]
    arrived: Ints  # [S]
    size: Ints  # [S] impressions
    sequel: Ints  # [S] GOES_ON, ENDS or OPEN
    fingerprint: Ints  # [S] changes with the step's items and feedback
    is_first: Flags  # [S] of its user's steps
    item: Ints  # [I]
    feedback: Ints  # [I] SKIP, CLICK or ORDER


def visits_of(trail: Trail, visit_gap: int) -> list[list[Step]]:
    """Cut a trail at its gaps, and join the showings that share a decision or a time."""
    visits: list[list[Step]] = []
    lists: dict[str | int | None, Step] = {}
    latest = 0
    for showing in trail.showings:
        if not (showing.shown and showing.items):
            continue
        if not visits or showing.ts - latest >= visit_gap:
            visits.append([])
            lists = {}
        latest = showing.ts
        step = lists.get(showing.decision) or lists.get(showing.ts)
        if step is None:
            visits[-1].append(step := [])
        step.append(showing)
        lists[showing.decision or showing.ts] = lists[showing.ts] = step
    return visits


def steps_of(trail: Trail, visit_gap: int, length: int, numbers: Numbering) -> Steps:
    """A trail's steps. The last is left open: only the arrival clock can end it."""
    lists: list[Step] = []
    sequel: list[int] = []
    for visit in visits_of(trail, visit_gap):
        lists += visit
        sequel += [GOES_ON] * (len(visit) - 1) + [ENDS]
    if sequel:
        sequel[-1] = OPEN

    items: list[int] = []
    feedback: list[int] = []
    rows = []
    for step in lists:
        first = len(items)
        for showing in step:
            items += [numbers[item] for item in showing.items]
            feedback += feedback_of(showing)
        fingerprint = hash((step[0].key, step[0].ts, *feedback[first:]))
        arrived = max(showing.arrived for showing in step)
        rows.append((step[0].ts, arrived, len(items) - first, fingerprint))
    ts, arrivals, size, fingerprints = np.array(rows, dtype=np.int64).reshape(-1, 4).T
    states = list(_states(trail, ts.tolist(), length, numbers))
    return Steps(
        state=np.array(states, dtype=np.int32).reshape(-1, 2, length),
        ts=ts,
        arrived=arrivals,
        size=size,
        sequel=np.array(sequel, dtype=np.int8),
        fingerprint=fingerprints,
        is_first=np.arange(len(ts)) == 0,
        item=np.array(items, dtype=np.int32),
        feedback=np.array(feedback, dtype=np.int8),
    )


def feedback_of(showing: Showing) -> list[int]:
    levels = [SKIP] * len(showing.items)
    for index, feedback in showing.feedback.items():
        levels[index] = CLICK if feedback.ordered_at is None else ORDER
    return levels


def competitors(visit: Ints, category: Ints, feedback: Ints, ts: Ints, item: Ints) -> Ints:
    """For each impression, the nearest of its visit and category that got other feedback.

    All arguments are [I], in the order shown. A repeat of the same item is no competitor.
    """
    count = len(visit)
    group = visit.astype(np.int64) * (int(category.max()) + 1) + category
    order = np.argsort(group, kind="stable")
    group, feedback, ts = group[order], feedback[order], ts[order]

    # The two candidates lie just outside an impression's run of equal feedback.
    earlier = starts_of_runs(group, feedback) - 1
    later = count - starts_of_runs(group[::-1], feedback[::-1])[::-1]
    has_earlier = (earlier >= 0) & (group[earlier] == group)
    has_later = (later < count) & (group[later % count] == group)
    later %= count
    back, ahead = ts - ts[earlier], ts[later] - ts
    closer_in_list = order[later] - order < order - order[earlier]
    later_is_nearer = (ahead < back) | ((ahead == back) & closer_in_list)
    nearest = order[np.where(has_later & (later_is_nearer | ~has_earlier), later, earlier)]

    found = np.full(count, NO_COMPETITOR)
    usable = (has_earlier | has_later) & (item[nearest] != item[order])
    found[order[usable]] = nearest[usable]
    return found


class _Sequence:
    """Sorted, distinct history entries beside their item numbers."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._entries: list[Entry] = []
        self._numbers = [NO_ITEM] * length

    def __contains__(self, entry: Entry) -> bool:
        at = bisect_left(self._entries, entry)
        return at < len(self._entries) and self._entries[at] == entry

    def add(self, entry: Entry, number: int) -> None:
        at = bisect_left(self._entries, entry)
        if at == len(self._entries) or self._entries[at] != entry:
            self._entries.insert(at, entry)
            self._numbers.insert(at + self._length, number)

    def discard(self, entry: Entry) -> None:
        if entry in self:
            at = bisect_left(self._entries, entry)
            del self._entries[at], self._numbers[at + self._length]

    def latest(self) -> list[int]:
        return self._numbers[-self._length :]


def _states(
    trail: Trail, times: Sequence[int], length: int, numbers: Numbering
) -> Iterator[list[int]]:
    """What `History.extended(before=)` gives at each of the rising `times`, in one pass."""
    changes = [(entry[0], True, entry) for entry in trail.opening.clicked]
    changes += [(entry[0], False, entry) for entry in trail.opening.skipped]
    for showing in trail.showings:
        for index, item in enumerate(showing.items):
            entry = (showing.ts, -showing.position - index, item, showing.key & 0xFFFF)
            changes.append((showing.ts, False, entry))
            if feedback := showing.feedback.get(index):
                changes.append((max(showing.ts, feedback.clicked_at), True, entry))
    changes.sort(reverse=True)

    clicked, skipped = _Sequence(length), _Sequence(length)
    for time in times:
        while changes and changes[-1][0] < time:
            _, is_click, entry = changes.pop()
            if is_click:
                clicked.add(entry, numbers[entry[2]])
                skipped.discard(entry)
            elif entry not in clicked:
                skipped.add(entry, numbers[entry[2]])
        yield clicked.latest() + skipped.latest()
