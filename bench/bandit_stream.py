"""A slot's bandit in a closed loop, fed what the API would read, on a made-up clock."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from clickloop.clock import DAY, SECOND
from clickloop.models.bandit.evidence import BucketCounts, Evidence, Floats, Indices
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.policy import Bandit
from clickloop.models.buckets import TIERS, delay_bin

START = 20_000 * DAY
MOST_ITEMS = 128
CHOICES_PER_BATCH = 250  # a larger batch repeats them
BUCKETS_READ_EVERY = 3 * SECOND

Delay = Callable[[np.random.Generator, int], Floats]


def no_delay(rng: np.random.Generator, count: int) -> Floats:
    return np.zeros(count)


class Stream:
    """Change `rates` or append to them between calls of `serve`."""

    def __init__(
        self,
        rates: Sequence[float],
        seed: int,
        pace: float,
        delay: Delay = no_delay,
        options: BanditOptions | None = None,
    ) -> None:
        """`pace` is the time from one impression to the next."""
        self.rates, self.pace, self.delay = list(rates), pace, delay
        self.options = options or BanditOptions()
        self.bandit = Bandit(self.options)
        self.rng = np.random.default_rng(seed)
        self.clock = self._newest = START
        self.arrival_lag = 0  # how long after their time the events are fed in
        self.regret = 0.0
        self._lifetime = np.zeros((2, MOST_ITEMS), np.int64)  # successes, failures
        self._buckets: dict[str, dict[int, Indices]] = {tier.name: {} for tier in TIERS}
        self._read: dict[str, dict[int, BucketCounts]] = {}
        self._read_at = 0
        self._delays: Counter[int] = Counter()
        self._coming = np.zeros((3, 0), np.int64)  # item, impression time, outcome time

    def restart(self) -> None:
        self.bandit, self._read_at = Bandit(self.options), 0

    def serve(self, impressions: int, batch: int = 250) -> Floats:
        """Each item's share of these impressions."""
        allowed, rates = np.arange(len(self.rates)), np.array(self.rates)
        selections = np.zeros(len(rates))
        for _ in range(impressions // batch):
            posterior = self.bandit.believe(self.evidence())
            choices = [
                posterior.choose(allowed, 1, self.rng) for _ in range(min(batch, CHOICES_PER_BATCH))
            ]
            shown = np.resize([choice.indices[0] for choice in choices], batch)
            self.show(shown)
            selections += np.bincount(shown, minlength=len(rates))
        self.regret += float(selections @ (rates.max() - rates))
        return selections / selections.sum()

    def show(self, items: Indices) -> None:
        times = self.clock + (np.arange(1, len(items) + 1) * self.pace).astype(np.int64)
        self.clock = self._newest = int(times[-1])
        self._count(items, times, successes=0, failures=1)
        liked = self.rng.random(len(items)) < np.array(self.rates)[items]
        outcome_times = times[liked] + self.delay(self.rng, int(liked.sum())).astype(np.int64)
        self._coming = np.hstack([self._coming, [items[liked], times[liked], outcome_times]])
        self.wait(0)

    def wait(self, span: int) -> None:
        self.clock += span
        come = self._coming[2] <= self.clock
        (items, times, outcome_times), self._coming = self._coming[:, come], self._coming[:, ~come]
        self._count(items, times, successes=1, failures=-1)
        self._delays.update(map(delay_bin, (outcome_times - times).tolist()))

    def evidence(self) -> Evidence:
        count = len(self.rates)
        if self.clock - self._read_at >= BUCKETS_READ_EVERY:
            self._read_at, indices = self.clock, np.arange(count)
            self._read = {
                tier.name: {
                    number: BucketCounts(indices, *counts[:, :count].copy())
                    for number, counts in self._buckets[tier.name].items()
                    if number in tier.buckets(self._newest)
                }
                for tier in TIERS
            }
        successes, failures = self._lifetime[:, :count].copy()
        now = self.clock + self.arrival_lag
        return Evidence(successes, failures, self._read, dict(self._delays), self._newest, now)

    def _count(self, items: Indices, times: Indices, successes: int, failures: int) -> None:
        change = np.array([[successes], [failures]])
        self._lifetime += change * np.bincount(items, minlength=MOST_ITEMS)
        for tier in TIERS:
            numbers, buckets = times // tier.width, self._buckets[tier.name]
            kept = tier.buckets(self._newest)
            for number in np.unique(numbers[numbers >= kept.start]).tolist():
                added = change * np.bincount(items[numbers == number], minlength=MOST_ITEMS)
                buckets[number] = buckets.get(number, 0) + added
            for number in [number for number in buckets if number < kept.start]:
                del buckets[number]
