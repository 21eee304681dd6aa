"""The default rule without a stream: choose, observe and learn in one process."""

from collections.abc import Iterator

import numpy as np

from clickloop.models.bandit.evidence import Floats
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.outlook import Outlook
from clickloop.models.bandit.prior import Prior
from clickloop.models.bandit.recheck import recheck_weights
from clickloop.models.bandit.rule import default_scores
from clickloop.models.bandit.scores import logistic_noise

NOISE_AT_ONCE = 1 << 13


class Learner:
    """Each outcome bears on the very next choice.

    >>> rng = np.random.default_rng(0)
    >>> learner = Learner(3, rng)
    >>> for _ in range(1000):
    ...     item = learner.choose()
    ...     learner.learn(item, rng.random() < (0.1, 0.3, 0.1)[item])
    >>> int(learner.trials.argmax())
    1
    """

    def __init__(self, items: int, rng: np.random.Generator) -> None:
        self.successes, self.trials = np.zeros(items), np.zeros(items)
        self._rng, self._traffic = rng, 0
        self._outlook = Outlook(BanditOptions())
        self._chances = self._draw_chances()
        self._refresh()

    def choose(self) -> int:
        noise, lot = next(self._chances)
        if lot < self._recheck and (weights := recheck_weights(self._centre)).any():
            return int(self._rng.choice(len(weights), p=weights))
        noise *= self._scale
        noise += self._centre
        return int(noise.argmax())

    def learn(self, item: int, success: bool) -> None:
        self.trials[item] = trials = self.trials.item(item) + 1
        self.successes[item] = successes = self.successes.item(item) + bool(success)
        self._traffic += 1
        outlook = self._outlook
        if self._traffic >= outlook.stale_at:
            self._refresh()
            return
        # Only this item's score has moved, and the rule takes plain floats as it does arrays.
        successes -= outlook.old_successes.item(item)
        trials -= outlook.old_trials.item(item)
        scores = default_scores(self._prior, successes, trials, self._traffic)  # type: ignore[arg-type]
        self._centre[item], self._scale[item] = scores

    def _refresh(self) -> None:
        counts = self._traffic, self.successes, self.trials
        self._outlook.refresh(*counts)
        self._centre, self._scale = self._outlook.scores(*counts)
        self._prior = Prior._make(part.item() for part in self._outlook.prior)
        self._recheck = self._outlook.recheck.item()

    def _draw_chances(self) -> Iterator[tuple[Floats, float]]:
        items = len(self.trials)
        rows = 1 + NOISE_AT_ONCE // items
        while True:
            noise = logistic_noise((rows, items), self._rng)
            yield from zip(noise, self._rng.random(rows).tolist(), strict=True)
