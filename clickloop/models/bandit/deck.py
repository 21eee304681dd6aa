"""Rankings drawn in bulk and dealt one at a time, each with its propensities."""

import numpy as np

from clickloop.models.bandit.evidence import Floats, Indices
from clickloop.models.bandit.scores import Scores
from clickloop.models.choice import Choice

LEADERS = 512  # of more candidates than these two together, a deck holds the leaders
SAMPLED = 1024  # and a fresh random sample
FIRST_DRAWS = 1 << 14  # scores in a first deck; each later one is twice as large
MOST_DRAWS = 1 << 17
FEWEST_ROWS, AD_HOC_ROWS, MOST_ROWS = 48, 128, 8192


class Dealer:
    """Answers requests for `k` of one set of candidates, from one deck after another."""

    def __init__(
        self, scores: Scores, items: Indices, k: int, random_share: float, is_ad_hoc: bool
    ) -> None:
        """`scores` are those of `items`; `random_share` of the answers ignore them.

        An ad hoc set may never be asked for again, so its first deck is small.
        """
        self.scores, self.items, self.k, self.random_share = scores, items, k, random_share
        self.sampled = min(max(SAMPLED, k), len(items))
        if len(items) > LEADERS + self.sampled:
            centre = scores.centre
            self._leads = centre > np.partition(centre, -LEADERS)[-LEADERS]
        else:
            self.sampled = len(items)
        self._draws = min(AD_HOC_ROWS * len(items), FIRST_DRAWS) if is_ad_hoc else FIRST_DRAWS
        self._deck: _Deck | None = None

    def deal(self, rng: np.random.Generator, barred: Indices | None = None) -> Choice:
        """A few items may be `barred` from this answer, unless there is a random share."""
        while self._deck is None or (choice := self._deck.deal(rng, barred)) is None:
            self._deck = _Deck(self, self._draws, rng)
            self._draws = min(max(2 * self._draws, FIRST_DRAWS), MOST_DRAWS)
        return choice

    def shortlist(self, rng: np.random.Generator) -> tuple[Indices, Floats]:
        """A uniform sample of the candidates and then the other leaders, with the chance that
        each had of being listed."""
        count = len(self.items)
        if self.sampled == count:
            return np.arange(count), np.ones(count)
        sample = rng.choice(count, self.sampled, replace=False)
        unsampled_leaders = self._leads.copy()
        unsampled_leaders[sample] = False
        listed = np.concatenate([sample, np.flatnonzero(unsampled_leaders)])
        return listed, np.where(self._leads[listed], 1.0, self.sampled / count)


class _Deck:
    def __init__(self, dealer: Dealer, draws: int, rng: np.random.Generator) -> None:
        listed, self._chance_listed = dealer.shortlist(rng)
        self._items, self._scores = dealer.items[listed], dealer.scores.take(listed)
        self._k, self._sampled = dealer.k, dealer.sampled
        self._random_share, self._candidates = dealer.random_share, len(dealer.items)

        rows = min(max(draws // len(listed), FEWEST_ROWS), MOST_ROWS)
        self._draws = self._scores.draw(rows, rng)  # (rows, items)
        self._rankings, self._levels = _rank(self._draws, dealer.k)
        self._undealt = iter(range(rows))
        self._propensities: dict[tuple[int, int], float] = {}  # by position and item

    def deal(self, rng: np.random.Generator, barred: Indices | None) -> Choice | None:
        """None once every row has been dealt."""
        row = next(self._undealt, None)
        if row is None:
            return None
        rankings, levels, known = self._rankings, self._levels, self._propensities
        if barred is not None:
            columns = np.isin(self._items, barred).nonzero()[0]
            if (levels[-1] <= self._draws[:, columns].T).any():  # else no row would change
                draws, known = self._draws.copy(), {}
                draws[:, columns] = -np.inf
                rankings, levels = _rank(draws, self._k)
        ranking = rankings[row]
        if self._random_share and rng.random() < self._random_share:
            ranking = rng.choice(self._sampled, self._k, replace=False)
        listed = ranking.tolist()
        places = list(enumerate(listed))
        if missing := [place for place in places if place not in known]:
            chances = self._chances(levels, *np.array(missing).T)
            known.update(zip(missing, chances.tolist(), strict=True))
        return Choice(
            [self._items.item(each) for each in listed],
            [max(self._draws.item(row, each), 0.0) ** 2 for each in listed],
            [known[place] for place in places],
        )

    def _chances(self, levels: Floats, positions: Indices, listed: Indices) -> Floats:
        """An item is at a position when it draws between two of the others' ranked scores.

        Given those, the chance is known exactly; it is averaged over the deck's rows. As the dealt
        row is one of them, the inverse is an unbiased weight, however rare the item.
        """
        own = self._draws[:, listed].T  # (places, rows)
        above, at, below = (levels[positions + step] for step in range(3))
        bounds = [np.where(own < at, at, below), np.where(own < above, above, at)]
        rows = own.shape[1]
        exceed = self._scores.take(listed).exceed(np.concatenate(bounds, axis=1))
        between: Floats = (exceed[:, :rows] - exceed[:, rows:]).sum(axis=1) / rows
        ranked: Floats = between.clip(1e-12, 1) * self._chance_listed[listed]
        return (1 - self._random_share) * ranked + self._random_share / self._candidates


def _rank(draws: Floats, k: int) -> tuple[Indices, Floats]:
    """Each row's top k items, (rows, k), and its top k + 1 scores under infinity, (k + 2, rows)."""
    rows, count = draws.shape
    each = np.arange(rows)[:, None]
    if k == 1 and count > 1:
        first = draws.argmax(axis=1, keepdims=True)
        highest = draws[each, first]
        draws[each, first] = -np.inf
        top = np.concatenate([first, draws.argmax(axis=1, keepdims=True)], axis=1)
        draws[each, first] = highest
    elif count > 2 * (k + 1):
        top = np.argpartition(draws, -k - 1, axis=1)[:, -k - 1 :]
        top = top[each, np.argsort(-draws[each, top], axis=1)]
    else:
        top = np.argsort(-draws, axis=1)[:, : k + 1]
    levels = np.full((k + 2, rows), -np.inf)
    levels[0] = np.inf
    levels[1 : 1 + top.shape[1]] = draws[each, top].T
    return top[:, :k], levels
