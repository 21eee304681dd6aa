"""From successive readings of a slot's counts to the counts that speak for its rates now."""

import math
from typing import NamedTuple

import numpy as np

from clickloop.clock import SECOND
from clickloop.models.bandit.changes import (
    PENDING,
    SHOWN,
    SPACING,
    SUCCESSES,
    UNSETTLED,
    Changes,
    due_counts,
)
from clickloop.models.bandit.delays import (
    ALL_DUE,
    Cohort,
    aged_cohorts,
    pending_impressions,
    prompt_delay,
)
from clickloop.models.bandit.evidence import Evidence, Floats

LEAP = 0.25  # of the slot's counts: more than this between checkpoints is a bulk load
SLIP = 0.01  # counts fall a little when a credit moves, and by more on a reset
FEWEST_SUCCESSES = 3  # an item with fewer is not worth testing for a change
CHECKPOINT_RATIO = 1.5  # between the ages of checkpoints taken from the buckets


class Current(NamedTuple):
    """Each item's counts since its rate last changed."""

    successes: Floats
    trials: Floats  # only as far as their outcomes are due
    pending: Floats


class _Reading(NamedTuple):
    totals: Floats
    successes: float
    traffic: float
    newest: int
    now: int


class Memory:
    """Starts from the time buckets, and refines them with checkpoints of its own.

    The buckets alone could not place a change within a burst of traffic that fills one minute.
    """

    def __init__(self) -> None:
        self._changes = Changes()
        self._outdated = np.zeros((4, 0))
        self._last = _Reading(np.zeros((4, 0)), 0.0, 0.0, 0, 0)
        self._anchor = self._last  # the newest checkpoint, or where the buckets were taken up
        self._has_own_checkpoints = False
        self._aged: tuple[object, int] = None, 0
        self._cohorts: list[Cohort] = []
        self._pending = np.zeros(0)

    def current(self, evidence: Evidence, successes: Floats, shown: Floats) -> Current:
        """`successes` and `shown` are the lifetime counts of `evidence`, as floats."""
        new_buckets = evidence.buckets is not self._aged[0]
        last, items = self._last, len(shown)
        if new_buckets or items != len(self._pending) or evidence.now - self._aged[1] > SECOND:
            self._aged = evidence.buckets, evidence.now
            self._cohorts = aged_cohorts(evidence)
            self._pending = pending_impressions(self._cohorts, successes, shown)
        pending = np.minimum(self._pending, shown)
        totals = np.stack([successes, shown, pending, pending])
        reading = _Reading(totals, successes.sum(), shown.sum(), evidence.newest, evidence.now)

        if self._is_break(reading):
            self._has_own_checkpoints, self._anchor = False, reading
            self._recall_buckets(reading)
            touched = shown > 0
        else:
            before = _padded(last.totals, items)
            totals[UNSETTLED] += _just_shown(before, last, reading, prompt_delay(evidence))
            touched = (successes != before[SUCCESSES]) | (shown != before[SHOWN])
            if self._is_checkpoint(last, reading):
                self._changes.remember(last.traffic, last.totals)
                self._has_own_checkpoints, self._anchor = True, last
            elif new_buckets and self._is_loading(reading):
                self._recall_buckets(reading)
                touched = shown > 0
            self._outdated = _padded(self._outdated, items)
            if new_buckets:  # an item that lost its traffic is not touched, yet its doubt settles
                touched |= self._outdated[SHOWN] > 0

        tested = np.flatnonzero(touched & (successes >= FEWEST_SUCCESSES))
        self._outdated[:, tested] = self._changes.outdated(reading.traffic, totals, tested)
        self._last = reading
        return Current(
            *due_counts(totals[:UNSETTLED] - self._outdated[:UNSETTLED]), totals[PENDING]
        )

    def _is_break(self, reading: _Reading) -> bool:
        """Whether this reading does not simply carry on from the earlier ones."""
        last, anchor = self._last, self._anchor
        return (
            reading.totals.shape[1] < last.totals.shape[1]
            or not last.traffic * (1 - SLIP) <= reading.traffic <= anchor.traffic * (1 + LEAP)
            or not last.successes * (1 - SLIP) - 2 <= reading.successes
            or reading.successes > anchor.successes * (1 + LEAP) + 20
        )

    def _is_checkpoint(self, last: _Reading, reading: _Reading) -> bool:
        """A reading is kept once newer impressions follow it: it then has the most of its own
        outcomes. A backfill does not move `newest`, and its order means nothing."""
        return (
            reading.traffic > last.traffic
            and reading.newest > last.newest
            and self._changes.is_checkpoint_due(last.traffic, last.totals.shape[1])
        )

    def _is_loading(self, reading: _Reading) -> bool:
        """Whether nothing newer has followed the last break, so that the buckets know best."""
        return not self._has_own_checkpoints and reading.newest == self._anchor.newest

    def _recall_buckets(self, reading: _Reading) -> None:
        """Replace the checkpoints by the totals as they stood at the start of some buckets."""
        totals = np.zeros_like(reading.totals)
        totals[:PENDING] = reading.totals[:PENDING]
        checkpoints = []
        age, least_age = 0.0, float(SPACING)
        for counts, due, _, _ in reversed(self._cohorts):
            if age >= least_age and due >= ALL_DUE:
                checkpoints.append((reading.traffic - age, totals.copy()))
                least_age = age * CHECKPOINT_RATIO
            totals[SUCCESSES, counts.indices] -= counts.successes
            totals[SHOWN, counts.indices] -= counts.successes + counts.failures
            age += float(counts.successes.sum() + counts.failures.sum())
        if least_age <= age < reading.traffic:
            checkpoints.append((reading.traffic - age, totals))

        self._changes, self._outdated = Changes(), np.zeros_like(totals)
        for checkpoint in reversed(checkpoints):
            self._changes.remember(*checkpoint)


def _padded(totals: Floats, items: int) -> Floats:
    missing = items - totals.shape[1]
    return np.pad(totals, ((0, 0), (0, missing))) if missing else totals


def _just_shown(before: Floats, last: _Reading, reading: _Reading, delay: float) -> Floats:
    """Impressions within about one prompt delay, as a sum that decays with time."""
    delays = max(reading.newest - last.newest, reading.now - last.now, 1) / delay
    earlier = (before[UNSETTLED] - before[PENDING]) * math.exp(-delays)
    added = np.maximum(reading.totals[SHOWN] - before[SHOWN], 0)
    just_shown: Floats = earlier + added * (-math.expm1(-delays) / delays)
    return just_shown
