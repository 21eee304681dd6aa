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
SORTED_ITEMS = 64  # of more, the best two are quicker to pick out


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

    def shortlist(self, rng: np.random.Generator) -> tuple[Indices, Scores, Floats | None]:
        """A uniform sample of the items and then the other leaders, with their scores and, unless
        that is all of them, the chance that each had of being listed."""
        count = len(self.items)
        if self.sampled == count:
            return self.items, self.scores, None
        sample = rng.choice(count, self.sampled, replace=False)
        unsampled_leaders = self._leads.copy()
        unsampled_leaders[sample] = False
        listed = np.concatenate([sample, np.flatnonzero(unsampled_leaders)])
        chances = np.where(self._leads[listed], 1.0, self.sampled / count)
        return self.items[listed], self.scores.take(listed), chances


class _Deck:
    def __init__(self, dealer: Dealer, draws: int, rng: np.random.Generator) -> None:
        self._items, self._scores, self._chance_listed = dealer.shortlist(rng)
        self._k, self._sampled = dealer.k, dealer.sampled
        self._random_share, self._candidates = dealer.random_share, len(dealer.items)

        rows = min(max(draws // len(self._items), FEWEST_ROWS), MOST_ROWS)
        self._draws = self._scores.draw(rows, rng)  # (rows, items)
        self._levels = _levels(self._draws, dealer.k)
        self._undealt = iter(range(rows))
        self._propensities: dict[tuple[int, int], float] = {}  # by position and item

    def deal(self, rng: np.random.Generator, barred: Indices | None) -> Choice | None:
        """None once every row has been dealt."""
        row = next(self._undealt, None)
        if row is None:
            return None
        draws, levels, known = self._draws, self._levels, self._propensities
        if barred is not None:
            columns = (self._items == barred[:, None]).nonzero()[1]
            if (levels[-1] <= draws[:, columns].T).any():  # else no row would change
                draws, known = draws.copy(), {}
                draws[:, columns] = -np.inf
                levels = _levels(draws, self._k)
        if self._random_share and rng.random() < self._random_share:
            listed = rng.choice(self._sampled, self._k, replace=False).tolist()
        else:
            listed = _ranking(draws[row], self._k, levels.item(self._k, row))
        places = list(enumerate(listed))
        if missing := [place for place in places if place not in known]:
            known.update(zip(missing, self._chances(levels, missing), strict=True))
        return Choice(
            [self._items.item(each) for each in listed],
            [max(draws.item(row, each), 0.0) ** 2 for each in listed],
            [known[place] for place in places],
        )

    def _chances(self, levels: Floats, places: list[tuple[int, int]]) -> list[float]:
        """An item is at a position when it draws between two of the others' ranked scores.

        Given those, the chance is known exactly; it is averaged over the deck's rows. As the dealt
        row is one of them, the inverse is an unbiased weight, however rare the item.
        """
        listed = np.array([item for _, item in places])
        own = self._draws.T[listed][:, None]  # (places, 1, rows)
        around = levels.take([range(position, position + 3) for position, _ in places], axis=0)
        bounds = np.where(own < around[:, :2], around[:, :2], around[:, 1:])  # upper and lower
        exceed = self._scores.take(listed).exceed(bounds.reshape(len(places), -1))
        sums = exceed.reshape(bounds.shape).sum(axis=2)
        ranked = np.maximum((sums[:, 1] - sums[:, 0]) / len(self._draws), 1e-12)
        if self._chance_listed is not None:
            ranked *= self._chance_listed[listed]
        share = self._random_share
        return [(1 - share) * min(each, 1.0) + share / self._candidates for each in ranked.tolist()]


def _levels(draws: Floats, k: int) -> Floats:
    """Infinity, and under it each row's k + 1 highest scores: (k + 2, rows)."""
    rows, count = draws.shape
    levels = np.empty((k + 2, rows))
    levels[0], levels[-1] = np.inf, -np.inf
    if k == 1 and count > SORTED_ITEMS:
        first = np.arange(rows), draws.argmax(axis=1)
        levels[1], draws[first] = draws[first], -np.inf
        levels[2], draws[first] = draws.max(axis=1), levels[1]
    else:
        levels[1 : count + 1] = np.sort(draws, axis=1).T[: -k - 2 : -1]
    return levels


def _ranking(scores: Floats, k: int, kth_highest: float) -> list[int]:
    if k == 1:
        return [int(scores.argmax())]
    return sorted((scores >= kth_highest).nonzero()[0].tolist(), key=scores.item, reverse=True)[:k]
