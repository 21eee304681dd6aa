"""What counting alone says about an item. The network starts from it and learns the rest."""

from typing import NamedTuple

import numpy as np

from clickloop.models.deers.arrays import Flags, Floats, Ints, starts_of_runs
from clickloop.models.deers.steps import GOES_ON, OPEN, ORDER, SKIP, Steps

# The chance of a click, of an order after it, and that the visit goes on after a click or a skip.
CLICKS, ORDERS, STAYS_AFTER_CLICK, STAYS_AFTER_SKIP = range(RATES := 4)

WEAKEST_PRIOR, STRONGEST_PRIOR = 2.0, 10_000.0  # in trials
MOST_PRIOR_CLICKS = 2.0  # a firmer prior would end the search for better items
BLAME_ROUNDS = 10


class Rates(NamedTuple):
    """Smoothed log odds, as the distance from those of the whole slot."""

    overall: Floats  # [RATES] the slot's own log odds
    when_shown: Floats  # [I, RATES] from earlier lists only, so no impression sees its own label
    of_item: Floats  # [items, RATES] from everything
    of_category: Floats  # [categories, RATES] for an item never shown
    click_doubt: Floats  # [items] standard error of the log odds of a click
    new_click_doubt: float  # the same, for an item never shown


def trials_and_successes(steps: Steps) -> tuple[Flags, Floats]:
    """Which rates each impression bears on, and how: both [I, RATES]."""
    step = np.repeat(np.arange(len(steps.ts)), steps.size)
    clicked, sequel = steps.feedback != SKIP, steps.sequel[step]
    settled, stays = sequel != OPEN, sequel == GOES_ON
    # A skip tells what follows skips only if nothing beside it was clicked.
    list_was_skipped = np.bincount(step, clicked)[step] == 0
    judged = clicked & settled
    trials = np.stack([np.ones_like(clicked), clicked, judged, list_was_skipped & settled], 1)
    successes = trials & np.stack([clicked, steps.feedback == ORDER, stays, stays], 1)
    shares = successes.astype(np.float32)
    shares[judged, STAYS_AFTER_CLICK] = 1 - _blame(steps.item[judged], step[judged], ~stays[judged])
    return trials, shares


def _blame(item: Ints, step: Ints, ended: Flags) -> Floats:
    """For each click, the chance that it ended the visit, if any click of a list alone can.

    Expectation maximisation of a noisy OR. Without it, bait would taint its neighbours.
    """
    blame = ended.astype(np.float64)
    if not ended.any() or np.diff(step).all():
        return blame
    clicks = np.bincount(item)
    for _ in range(BLAME_ROUNDS):
        ends = (np.bincount(item, blame) + WEAKEST_PRIOR * blame.mean()) / (clicks + WEAKEST_PRIOR)
        own = np.clip(ends[item], 1e-6, 1 - 1e-6)
        blame = ended * own / -np.expm1(np.bincount(step, np.log1p(-own))[step])
    return np.minimum(blame, 1)


def count_rates(
    item: Ints, category_of: Ints, turn: Ints, trials: Flags, successes: Floats
) -> Rates:
    """Shrink each item's rates towards its category's, and those towards the slot's.

    `turn` is [I]: the place in time of each impression's list.
    """
    by_time = np.argsort(turn, kind="stable")
    counts = np.concatenate([trials, successes], axis=1, dtype=np.float32)  # [I, 2 * RATES]
    items = _Tally(item, len(category_of), by_time, turn, counts)
    overall = _pooled(items.total)

    # A prior is for a typical item, so a favourite must not speak for its whole category.
    strength = _prior_strength(items.total, overall)
    counts *= np.tile(strength / (strength + items.total[:, :RATES]), 2)[item]
    categories = _Tally(category_of[item], int(category_of.max()) + 1, by_time, turn, counts)
    typical = _pooled(categories.total)
    strength = _prior_strength(categories.total, typical)
    of_category = _smoothed(categories.total, typical, strength)
    category_when_shown = _smoothed(categories.earlier, typical, strength)

    strength = _prior_strength(items.total, of_category[category_of])
    of_item = _smoothed(items.total, of_category[category_of], strength)
    when_shown = _smoothed(items.earlier, category_when_shown, strength)

    def doubt(rate: Floats, shown: Floats) -> Floats:
        information = (shown + strength[CLICKS]) * rate * (1 - rate)
        return np.asarray(1 / np.sqrt(1 + information), dtype=np.float32)

    centre = _log_odds(overall)
    return Rates(
        overall=centre,
        when_shown=_log_odds(when_shown) - centre,
        of_item=_log_odds(of_item) - centre,
        of_category=_log_odds(of_category) - centre,
        click_doubt=doubt(of_item[:, CLICKS], items.total[:, CLICKS]),
        new_click_doubt=float(doubt(overall[CLICKS], np.zeros(()))),
    )


class _Tally:
    """Counts by key: in total, and as they stood just before each impression."""

    def __init__(self, key: Ints, keys: int, by_time: Ints, turn: Ints, counts: Floats) -> None:
        order = by_time[np.argsort(key[by_time], kind="stable")]
        key = key[order]
        running = np.zeros((len(key) + 1, counts.shape[1]))
        np.cumsum(counts[order], axis=0, dtype=np.float64, out=running[1:])
        bounds = np.searchsorted(key, np.arange(keys + 1))
        self.total = np.diff(running[bounds], axis=0).astype(np.float32)
        self.earlier = np.empty(counts.shape, dtype=np.float32)
        self.earlier[order] = running[starts_of_runs(key, turn[order])] - running[bounds[key]]


def _pooled(counts: Floats) -> Floats:
    total = counts.sum(0, dtype=np.float64)
    return np.asarray((total[RATES:] + 0.5) / (total[:RATES] + 1))


def _smoothed(counts: Floats, prior: Floats, strength: Floats) -> Floats:
    trials, successes = counts[:, :RATES], counts[:, RATES:]
    return (successes + strength * prior.astype(np.float32)) / (trials + strength)


def _prior_strength(counts: Floats, prior: Floats) -> Floats:
    """The Beta prior's weight, by moments: weak where rates differ by more than chance."""
    trials, successes = counts[:, :RATES], counts[:, RATES:]
    variance = trials * prior * (1 - prior)
    excess = (successes - trials * prior) ** 2 - variance
    # Dividing by the trials keeps a few much-shown items from deciding for all.
    weight = (trials > 1) / (trials + 10)
    correlation = (weight * excess).sum(0) / ((weight * variance * (trials - 1)).sum(0) + 1)
    strength = 1 / np.maximum(correlation, 1 / STRONGEST_PRIOR) - 1
    # The best items are shown until they wear out, so click rates look more alike than they are.
    strength[CLICKS] = min(strength[CLICKS], MOST_PRIOR_CLICKS / prior[..., CLICKS].mean())
    return np.asarray(np.maximum(strength, WEAKEST_PRIOR), dtype=np.float32)


def _log_odds(rate: Floats) -> Floats:
    rate = np.clip(rate, 1e-5, 1 - 1e-5, dtype=np.float32)
    return np.asarray(np.log(rate / (1 - rate)))
