"""The distributions that items' scores are drawn from; the highest score is shown.

A score is the square root of rate times worth. On that scale a rate's uncertainty is nearly
symmetric, even when successes are few.
"""

from typing import NamedTuple, Protocol

import numpy as np

from clickloop.models.bandit.evidence import Floats, Indices


class Scores(Protocol):
    """Independent distributions, one for each item."""

    @property
    def centre(self) -> Floats: ...

    def take(self, items: Indices) -> "Scores": ...

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        """(rows, items)."""

    def exceed(self, levels: Floats) -> Floats:
        """The chance that each item draws above each of its levels: (items, levels)."""


class LogisticScores(NamedTuple):
    """Bell curves that are quick to draw from, with tails that give every item some chance."""

    centre: Floats
    scale: Floats

    def take(self, items: Indices) -> "LogisticScores":
        return LogisticScores(self.centre[items], self.scale[items])

    def weighted(self, worth: Floats) -> "LogisticScores":
        root = np.sqrt(worth)
        return LogisticScores(self.centre * root, self.scale * root)

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        draws = logistic_noise((rows, *self.centre.shape), rng)
        draws *= self.scale
        draws += self.centre
        return draws

    def exceed(self, levels: Floats) -> Floats:
        deviations = (levels - self.centre[:, None]) / self.scale[:, None]
        chances: Floats = 1 / (1 + np.exp(np.minimum(deviations, 700)))
        return chances


def logistic_noise(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Several times as quick as `rng.logistic`. Only a short logarithm is vectorised; the odds
    are worked out in full, so the tails stay whole."""
    odds = rng.random(shape)
    odds += 1e-30
    odds /= 1 - odds
    return np.log(odds, out=odds, dtype=np.float32)


class BetaScores(NamedTuple):
    """Rates drawn from Beta(alpha, beta)."""

    alpha: Floats
    beta: Floats
    worth: Floats

    @property
    def centre(self) -> Floats:
        return np.sqrt(self.worth * self.alpha / (self.alpha + self.beta))

    def take(self, items: Indices) -> "BetaScores":
        return BetaScores(self.alpha[items], self.beta[items], self.worth[items])

    def draw(self, rows: int, rng: np.random.Generator) -> Floats:
        return np.sqrt(self.worth * rng.beta(self.alpha, self.beta, (rows, *self.alpha.shape)))

    def exceed(self, levels: Floats) -> Floats:
        # NumPy has no Beta distribution function: sum the density over a grid of log-odds.
        alpha, beta = self.alpha[:, None], self.beta[:, None]
        edges = np.log(alpha / beta) + np.sqrt(1 / alpha + 1 / beta) * _DEVIATIONS
        middles = (edges[:, 1:] + edges[:, :-1]) / 2
        log_density = alpha * middles - (alpha + beta) * np.log1p(np.exp(np.minimum(middles, 700)))
        mass = np.exp(log_density - log_density.max(axis=1, keepdims=True))
        above = np.zeros_like(edges)
        above[:, :-1] = mass[:, ::-1].cumsum(axis=1)[:, ::-1] / mass.sum(axis=1, keepdims=True)
        scores = np.sqrt(self.worth[:, None] / (1 + np.exp(np.minimum(-edges, 700))))
        return np.array([np.interp(*row) for row in zip(levels, scores, above, strict=True)])


_DEVIATIONS = np.linspace(-10, 10, 401)
