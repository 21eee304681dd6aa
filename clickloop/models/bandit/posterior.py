"""What the bandit believes at one moment, and the choices that follow from it."""

from collections.abc import Callable

import numpy as np

from clickloop.models.bandit.deck import Dealer
from clickloop.models.bandit.evidence import Floats, Indices
from clickloop.models.bandit.recheck import Rechecked
from clickloop.models.bandit.scores import BetaScores, Scores
from clickloop.models.choice import Choice

DEALERS_KEPT = 8
MANY = 256  # items
P_BEST_DRAWS = 1 << 18


class Posterior:
    """The belief never changes. Draws from it are made in bulk and used up by later calls."""

    def __init__(
        self, scores: Scores, rates: Callable[[], BetaScores], floor: float, recheck: float
    ) -> None:
        """`scores` are served from, and `rates` gives the plain posterior.

        Both have one more entry than there are items, which stands for any item without counts.
        """
        self._scores, self._rates = scores, rates
        self._floor, self._recheck = floor, recheck
        self._known = len(scores.centre) - 1
        self._dealers: dict[tuple[bytes, int, int], Dealer] = {}
        self._last: tuple[Indices, int, int, Dealer] | None = None

    def choose(
        self, allowed: Indices, k: int, rng: np.random.Generator, unknown: int = 0
    ) -> Choice:
        """Up to `k` of the distinct items `allowed` and of `unknown` more, which have no counts
        and are numbered on from the last item that has.

        Quickest when given the same array again, which must not have been changed in place.
        """
        if min(k, len(allowed) + unknown) <= 0:
            return Choice([], [], [])
        return self._dealer(allowed, k, unknown).deal(rng)

    def choose_except(
        self, allowed: Indices, barred: Indices, k: int, rng: np.random.Generator
    ) -> Choice:
        """`allowed` ascends. Where few of many are barred, the draws for all serve again."""
        if self._floor or not (len(allowed) > MANY and 2 * (k + len(barred)) < MANY):
            return self.choose(without(allowed, barred), k, rng)
        return self._dealer(allowed, k, 0).deal(rng, barred)

    def p_best(self, allowed: Indices, rng: np.random.Generator) -> Floats:
        """For each of `allowed`, the posterior chance that it is the best of them.

        This is the plain posterior's opinion, not the item's share of traffic.
        """
        if len(allowed) == 0:
            return np.zeros(0)
        rates = self._rates().take(np.minimum(allowed, self._known))
        rows = min(max(P_BEST_DRAWS // len(allowed), 4), 20_000)
        winners = rates.draw(rows, rng).argmax(axis=1)
        wins = np.bincount(winners, minlength=len(allowed))
        # Items with the same counts have the same chance, whichever of them won a draw.
        likeness = rates.alpha * rates.worth + 1j * rates.beta
        _, kind, alike = np.unique(likeness, return_inverse=True, return_counts=True)
        return (np.bincount(kind, wins) / alike / rows)[kind]

    def _dealer(self, allowed: Indices, k: int, unknown: int) -> Dealer:
        last = self._last
        if last is not None and last[0] is allowed and last[1] == k and last[2] == unknown:
            return last[3]
        key = allowed.tobytes(), k, unknown
        dealer = self._dealers.get(key)
        if dealer is None:
            items = np.append(allowed, self._known + np.arange(unknown)) if unknown else allowed
            scores = self._scores.take(np.minimum(items, self._known))
            if self._recheck:
                scores = Rechecked.of(scores, self._recheck)
            random_share = min(self._floor * len(items), 1.0)
            is_ad_hoc = len(items) < self._known or unknown > 0
            dealer = Dealer(scores, items, min(k, len(items)), random_share, is_ad_hoc)
            if len(self._dealers) >= DEALERS_KEPT:
                self._dealers = {}
            self._dealers[key] = dealer
        self._last = allowed, k, unknown, dealer
        return dealer


def without(ascending: Indices, barred: Indices) -> Indices:
    """The same array, if it has none of them."""
    places = ascending.searchsorted(barred)
    if len(ascending) and len(places := places[ascending.take(places, mode="clip") == barred]):
        is_kept = np.ones(len(ascending), bool)
        is_kept[places] = False
        return ascending[is_kept]
    return ascending
