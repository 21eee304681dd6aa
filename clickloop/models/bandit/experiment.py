"""The bandit against random choice, on items whose true rates are known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clickloop.models.bandit.evidence import Floats, Indices
from clickloop.models.bandit.learner import Learner
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.outlook import Outlook
from clickloop.models.bandit.recheck import Rechecked
from clickloop.models.bandit.rule import textbook_scores
from clickloop.models.bandit.scores import Scores

CELLS_AT_ONCE = 1 << 14  # runs times items: more would not stay in the processor's cache
IMMEDIATE = 50_000  # each further this many customers, the bandit learns one customer later
FEW_RUNS, FEW_CUSTOMERS = 6, 1_000_000  # in all runs; beyond either, side by side is quicker


@dataclass(frozen=True)
class Runs:
    """What happened in each run."""

    rates: Floats  # (runs, items)
    selections: Floats  # (runs, items)
    successes: Floats  # (runs,)
    random_successes: Floats  # (runs,)

    @property
    def regret(self) -> Floats:
        """Expected successes lost against always showing the best item."""
        gaps = self.rates.max(axis=1, keepdims=True) - self.rates
        regret: Floats = (self.selections * gaps).sum(axis=1)
        return regret

    @property
    def relative_return(self) -> float | None:
        """(bandit - random) / random over all runs; None if random choice never succeeded."""
        random = self.random_successes.sum()
        return float(self.successes.sum() / random - 1) if random else None


def run_quickest(
    rates: Sequence[float],
    customers: int,
    runs: int,
    options: BanditOptions,
    rng: np.random.Generator,
) -> Runs:
    """A step of runs side by side costs as much as ten of one `Learner`, so few go in turn."""
    if options != BanditOptions() or runs > FEW_RUNS or runs * customers > FEW_CUSTOMERS:
        return run_experiment(rates, customers, runs, options, rng)
    played = [_play_alone(rates, customers, rng) for _ in range(runs)]
    return Runs(np.tile(rates, (runs, 1)), *map(np.array, zip(*played, strict=True)))


def run_experiment(
    rates: Sequence[float] | Floats,
    customers: int | Indices,
    runs: int,
    options: BanditOptions,
    rng: np.random.Generator,
    immediate: int = IMMEDIATE,
) -> Runs:
    """Independent runs, side by side. `rates` and `customers` may differ from run to run."""
    table = np.broadcast_to(np.asarray(rates, float), (runs, np.shape(rates)[-1]))
    horizons = np.broadcast_to(customers, runs)
    step = max(CELLS_AT_ONCE // table.shape[1], 1)
    parts = [
        _play(table[start : start + step], horizons[start : start + step], options, rng, immediate)
        for start in range(0, runs, step)
    ]
    return Runs(table, *(np.concatenate(column) for column in zip(*parts, strict=True)))


def _play_alone(
    rates: Sequence[float], customers: int, rng: np.random.Generator
) -> tuple[Floats, float, float]:
    """As `_play`, for one run."""
    learner, moods = Learner(len(rates), rng), rng.random(customers)
    for mood in moods.tolist():
        item = learner.choose()
        learner.learn(item, mood < rates[item])
    return learner.trials, learner.successes.sum(), (moods < rng.choice(rates, customers)).sum()


def _play(
    rates: Floats,
    horizons: Indices,
    options: BanditOptions,
    rng: np.random.Generator,
    immediate: int,
) -> tuple[Floats, Floats, Floats]:
    """Each run's selections, its successes, and those of random choice."""
    runs, items = rates.shape
    first_cell = np.arange(runs) * items
    cell_rates = rates.ravel()
    successes, trials, worth = np.zeros(rates.shape), np.zeros(rates.shape), np.ones(rates.shape)
    random_successes = np.zeros(runs)
    outlook = Outlook(options)
    served, last = 0, int(horizons.max())
    while served < last:
        scores: Scores
        if options.textbook:
            scores = textbook_scores(successes, trials, worth)
        else:
            if served >= outlook.stale_at:
                outlook.refresh(served, successes, trials)
            scores = Rechecked.of(outlook.scores(served, successes, trials), outlook.recheck)

        batch = 1 + served // immediate
        shown = scores.draw(batch, rng).argmax(axis=-1)  # (batch, runs)
        mood, lot, pick = rng.random((3, batch, runs))
        at_random = (pick * items).astype(np.intp)
        cells = first_cell + np.where(lot < options.floor * items, at_random, shown)
        # Both choices meet the same customer, who takes any item whose rate exceeds their mood.
        present = np.arange(served, served + batch)[:, None] < horizons
        mood[~present] = np.inf
        np.add.at(trials.ravel(), cells, present.astype(float))
        np.add.at(successes.ravel(), cells, (mood < cell_rates[cells]).astype(float))
        random_successes += (mood < cell_rates[first_cell + at_random]).sum(axis=0)
        served += batch
    return trials, successes.sum(axis=1), random_successes
