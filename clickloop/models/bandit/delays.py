"""How many of each item's impressions are too young for their outcome to have come."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from clickloop.clock import MINUTE, SECOND
from clickloop.models.bandit.evidence import BucketCounts, Evidence, Floats
from clickloop.models.buckets import HOURS, MINUTES, delay_bin

BINS = 26  # of `delay_bin`: up to a year
PROMPT_BINS = delay_bin(MINUTE) + 1  # the buckets are too coarse to tell these delays from none
ALL_DUE = 0.995
BIN_DOUBT = 2**0.5  # a delay is known to within this factor
REPLAY_EVIDENCE = 4.0  # log-likelihood that it takes to believe in the stream's own clock

_BIN_ENDS = 2.0 ** np.arange(BINS) * SECOND
_BIN_STARTS = np.append(0.0, _BIN_ENDS[:-1])
_WITHIN_BUCKET = (np.arange(4) + 0.5) / 4


class Cohort(NamedTuple):
    """The impressions of one bucket, and the share of their outcomes that is due by now."""

    counts: BucketCounts
    due: float = 1.0
    least_due: float = 1.0  # the bounds that the coarse bins and buckets leave open
    most_due: float = 1.0


def aged_cohorts(evidence: Evidence) -> list[Cohort]:
    """Oldest first, each impression in at most one of them."""
    spans, buckets = _finest_buckets(evidence)
    delays = _histogram(evidence)
    if not buckets or not delays[PROMPT_BINS:].any():
        return [Cohort(counts) for counts in buckets]

    times = spans[:, :1] + (spans[:, 1:] - spans[:, :1]) * _WITHIN_BUCKET
    successes = np.array([counts.successes.sum() for counts in buckets], float)
    trials = successes + [counts.failures.sum() for counts in buckets]
    old_successes = max(float(evidence.successes.sum() - successes.sum()), 0.0)
    old_trials = old_successes + max(float(evidence.failures.sum() - (trials - successes).sum()), 0)

    def due_at(clock: int) -> tuple[Floats, float]:
        """(3, buckets) as in `Cohort`, and the log-likelihood of the buckets' successes."""
        ages = clock - times
        passed = _bins_passed(ages)
        # Long delays are under-counted, since only old impressions can have shown them.
        rates = delays / np.maximum(trials @ passed + old_trials, delays + 1)
        least = _bins_passed(ages.min(axis=1, keepdims=True) / BIN_DOUBT)
        most = _bins_passed(ages.max(axis=1, keepdims=True) * BIN_DOUBT)
        due = np.stack([passed, least, most]) @ rates / rates.sum()
        expected = due[0] + 0.01
        exposure = expected @ trials + old_trials
        fit = successes @ np.log(expected) - (successes.sum() + old_successes) * np.log(exposure)
        return due, float(fit)

    # Events may be old because their story is over, or because it is being retold and has only
    # got that far. The youngest buckets tell which: in the second case they lack their outcomes.
    due, fit = due_at(max(evidence.now, evidence.newest))
    if evidence.now - evidence.newest > MINUTE and trials.any():
        retold, retold_fit = due_at(evidence.newest)
        if retold_fit > fit + REPLAY_EVIDENCE:
            due = retold
    return [Cohort(counts, *each) for counts, each in zip(buckets, due.T.tolist(), strict=True)]


def pending_impressions(cohorts: list[Cohort], successes: Floats, shown: Floats) -> Floats:
    """By item, each weighed by the chance that its outcome, if it has one, is still to come.

    Within a cohort's bounds, an item's due share is the one that agrees with its rate elsewhere.
    Otherwise outcomes that come early in their bin would pass for a high rate, and draw a flood.
    """
    young = [cohort for cohort in cohorts if cohort.due < ALL_DUE]
    if not young:
        return np.zeros(len(shown))
    items, hits, misses = map(
        np.concatenate, zip(*(cohort.counts for cohort in young), strict=True)
    )
    sizes = [len(cohort.counts.indices) for cohort in young]
    due, least, most = np.repeat([cohort[1:] for cohort in young], sizes, axis=0).T
    trials = hits + misses

    def by_item(weights: Floats) -> Floats:
        return np.bincount(items, weights, len(shown)).astype(float)

    sureness = (least / np.maximum(most, 1e-9)) ** 2
    sure_successes = np.maximum(successes - by_item(hits * (1 - sureness)), 0)
    sure_trials = np.maximum(shown - by_item(trials * (1 - sureness * due)), sure_successes)
    overall = (successes.sum() + 1) / max(shown.sum() - trials @ (1 - due), successes.sum() + 1)
    rates = (sure_successes + 1) / (sure_trials + 1 / overall)
    due_trials = np.clip(hits / rates[items], least * trials, most * trials)
    return by_item(trials - due_trials)


def prompt_delay(evidence: Evidence) -> float:
    """The mean delay of the outcomes that `aged_cohorts` takes to come at once."""
    delays = _histogram(evidence)[:PROMPT_BINS]
    middles = (_BIN_STARTS + _BIN_ENDS)[:PROMPT_BINS] / 2
    middles[0] /= 2  # most of those under a second are no delay at all
    return float(delays @ middles / delays.sum()) if delays.any() else float(middles[0])


def _bins_passed(ages: Floats) -> Floats:
    """From (buckets, moments within each) to (buckets, bins)."""
    each = np.clip((ages[..., None] - _BIN_STARTS) / (_BIN_ENDS - _BIN_STARTS), 0, 1)
    passed: Floats = each.mean(axis=1)
    passed[:, :PROMPT_BINS] = 1.0
    return passed


def _histogram(evidence: Evidence) -> Floats:
    delays, histogram = evidence.delays, np.zeros(BINS)
    for number, count in delays.items() if isinstance(delays, Mapping) else enumerate(delays):
        histogram[min(number, BINS - 1)] += max(count, 0)
    return histogram


def _finest_buckets(evidence: Evidence) -> tuple[Floats, list[BucketCounts]]:
    """Minutes for the hours that they cover whole, and hours before, with (start, end) of each."""
    first_minute = MINUTES.buckets(evidence.newest).start * MINUTES.width
    boundary = -(-first_minute // HOURS.width) * HOURS.width
    spans, buckets = [], []
    for tier in HOURS, MINUTES:
        kept = evidence.buckets.get(tier.name, {})
        for number in sorted(kept):
            start = number * tier.width
            if (start >= boundary) == (tier is MINUTES):
                spans.append((start, min(start + tier.width, max(evidence.newest, start))))
                buckets.append(kept[number])
    return np.array(spans, float), buckets
