"""A simulated shop in which the greedy choice is the wrong one.

Each customer likes a few categories, which nobody is told. They tire of a category that is shown
again and again, more so of a repeated item, and leave sooner when nothing appeals. Bait items draw
clicks from everyone, are never ordered, and a click on one usually ends the visit.

>>> shop = Shop(seed=1)
>>> visit = shop.visit(customer=7)
>>> len(visit.react([item for item, _ in shop.catalogue[:3]]))
3
"""

import math
from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

# Factors on the odds of a click.
LIKED = 12.0
BAIT = 8.0
REPEATED = 0.4  # for each earlier showing of the item in this visit
BORED = 0.8  # for each recent showing of the category

BOREDOM_KEPT = 0.7  # from one list to the next
ORDER_IF_LIKED = 0.15
ORDER_OTHERWISE = 0.03
LEAVE_AFTER_CLICK = 0.03
LEAVE_AFTER_SKIP = 0.1
LEAVE_AFTER_BAIT = 0.8


class Reaction(NamedTuple):
    clicked: bool
    ordered: bool

    @property
    def reward(self) -> float:
        """What the shop's figures count: 0 for a skip, 1 for a click, 5 for an order."""
        return 5.0 if self.ordered else float(self.clicked)


class Product(NamedTuple):
    category: int
    appeal: float
    is_bait: bool

    def odds(self, liked: bool) -> float:
        return self.appeal * (BAIT if self.is_bait else 1.0) * (LIKED if liked else 1.0)


class PerVisit(NamedTuple):
    reward: float
    clicks: float
    impressions: float


class Shop:
    """`click_rate` is that of a random item at the start of a visit."""

    def __init__(
        self,
        seed: int,
        items: int = 100,
        categories: int = 10,
        click_rate: float = 0.2,
        bait_share: float = 0.15,
        liked_categories: int = 2,
    ) -> None:
        self._seed = seed
        self._random = Random(f"shop {seed}")
        self._categories = categories
        self._liked_categories = min(liked_categories, categories)
        bait = set(self._random.sample(range(items), round(items * bait_share)))
        self.products = {
            f"item-{number}": Product(
                number % categories, self._random.lognormvariate(0, 0.5), number in bait
            )
            for number in range(items)
        }
        self.catalogue = [
            (item, f"category-{product.category}") for item, product in self.products.items()
        ]
        self.base_odds = self._odds_that_give(click_rate)

    def visit(self, customer: int) -> "Visit":
        """A new visit. The same customer always has the same tastes."""
        tastes = Random(f"customer {self._seed} {customer}")
        liked = tastes.sample(range(self._categories), self._liked_categories)
        return Visit(self, frozenset(liked), Random(self._random.getrandbits(64)))

    def random_baseline(self, visits: int, k: int = 1) -> PerVisit:
        """The means over `visits` visits when each list is `k` items drawn at random."""
        items = list(self.products)
        reactions: list[Reaction] = []
        for customer in range(visits):
            visit = self.visit(customer)
            while not visit.over:
                reactions += visit.react(self._random.sample(items, min(k, len(items))))
        return PerVisit(
            reward=sum(reaction.reward for reaction in reactions) / visits,
            clicks=sum(reaction.clicked for reaction in reactions) / visits,
            impressions=len(reactions) / visits,
        )

    def _odds_that_give(self, click_rate: float) -> float:
        liked_share = self._liked_categories / self._categories
        sample = list(self.products.values())[:1000]
        low, high = 1e-9, 1e3
        for _ in range(30):
            base = math.sqrt(low * high)
            clicks = sum(
                share * _chance(base * product.odds(liked))
                for product in sample
                for liked, share in ((True, liked_share), (False, 1 - liked_share))
            )
            low, high = (base, high) if clicks < click_rate * len(sample) else (low, base)
        return base


class Visit:
    """One customer's stay. Show lists with `react` until it is `over`."""

    def __init__(self, shop: Shop, liked: frozenset[int], random: Random) -> None:
        self.over = False
        self._shop = shop
        self._liked = liked
        self._random = random
        self._seen: Counter[str] = Counter()
        self._boredom: dict[int, float] = {}

    def react(self, items: Sequence[str]) -> list[Reaction]:
        """The reaction to each item of one list. An item that the shop lacks is skipped."""
        reactions = [self._consider(item) for item in items]
        clicked = [item for item, did in zip(items, reactions, strict=True) if did.clicked]
        if any(self._shop.products[item].is_bait for item in clicked):
            leave = LEAVE_AFTER_BAIT
        else:
            leave = LEAVE_AFTER_CLICK if clicked else LEAVE_AFTER_SKIP
        self.over |= self._random.random() < leave
        self._boredom = {key: level * BOREDOM_KEPT for key, level in self._boredom.items()}
        return reactions

    def _consider(self, item: str) -> Reaction:
        product = self._shop.products.get(item)
        if product is None:
            return Reaction(clicked=False, ordered=False)
        liked = product.category in self._liked
        boredom = self._boredom.get(product.category, 0.0)
        freshness = BORED**boredom * REPEATED ** self._seen[item]
        self._boredom[product.category] = boredom + 1
        self._seen[item] += 1

        odds = self._shop.base_odds * product.odds(liked) * freshness
        clicked = self._random.random() < _chance(odds)
        order_rate = ORDER_IF_LIKED if liked else ORDER_OTHERWISE
        ordered = clicked and not product.is_bait and self._random.random() < order_rate
        return Reaction(clicked, ordered)


def _chance(odds: float) -> float:
    return odds / (1 + odds)
