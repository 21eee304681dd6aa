"""Which items the same users like: a low-rank factorisation of what click rates leave unexplained.

Variational Bayes, so an item with little evidence keeps its category's traits, and traits that the
buffer does not bear out fade. Each fold is fitted without its own users, and is the only one that
their impressions are trained on; otherwise the network would find their labels in the traits.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from clickloop.models.deers.arrays import Flags, Floats, Ints
from clickloop.models.deers.layers import FOLDS, RANK

ROUNDS = 12
ITEM_PRECISION, CATEGORY_PRECISION = 8.0, 5.0  # of the priors on traits; that on tastes is 1
PRIOR_CLICKS = 2.0  # how firmly a user is taken to click as often as others
HIGHEST_CHANCE = 0.95


class Traits(NamedTuple):
    """The product of two items' traits is positive if the same users like both."""

    of_item: Tensor  # [items, FOLDS * RANK]
    of_category: Tensor  # [categories, FOLDS * RANK]; zero for category 0, which stands for none


class TraitTables(nn.Module):
    """Traits by embedding row, which bounds their size. Gradients do not change them."""

    of_item: Tensor  # what sets it apart from its category
    of_category: Tensor

    def __init__(self, items: int, categories: int) -> None:
        super().__init__()
        self.register_buffer("of_item", torch.zeros(items + 1, FOLDS * RANK))
        self.register_buffer("of_category", torch.zeros(categories + 1, FOLDS * RANK))

    def fill(self, traits: Traits, item_rows: Ints, category_rows: Ints, category_of: Ints) -> None:
        def put(table: Tensor, rows: Ints, values: Tensor) -> None:
            table.zero_()[torch.from_numpy(rows)] = values
            table[0] = 0  # where all without a row have landed

        of_item, of_category = (part.to(self.of_item.device) for part in traits)
        put(self.of_category, category_rows, of_category)
        inherited = self.of_category[torch.from_numpy(category_rows[category_of])]
        put(self.of_item, item_rows, of_item - inherited)


def fold_of(user: Ints) -> Ints:
    return user % FOLDS


def factorise(
    user: Ints,
    item: Ints,
    clicked: Flags,
    log_odds: Floats,
    category_of: Ints,
    rng: np.random.Generator,
) -> Traits:
    """The first three are [I]. `log_odds` of a click and `category_of` are [items]."""
    chance = 1 / (1 + np.exp(-log_odds[item]))
    zeal = (np.bincount(user, clicked) + PRIOR_CLICKS) / (np.bincount(user, chance) + PRIOR_CLICKS)
    chance = np.minimum(chance * zeal[user], HIGHEST_CHANCE)
    users, items = _Side(user, len(zeal), item), _Side(item, len(category_of), user)
    folds = []
    for fold in range(FOLDS):
        kept = fold_of(user) != fold
        surprise, information = kept * (clicked - chance), kept * chance * (1 - chance)
        for side in (users, items):
            side.observe(surprise, information)
        folds.append(_fit(users, items, torch.from_numpy(category_of), rng))
    return Traits(*(torch.cat(parts, dim=1) for parts in zip(*folds, strict=True)))


class _Side:
    """The rows or the columns of the sparse matrix of users by items."""

    _surprise: Tensor  # [I]
    information: Tensor  # [count, 1]

    def __init__(self, own: Ints, count: int, other: Ints) -> None:
        self._own, self._count = own, count
        self._order = np.argsort(own, kind="stable")
        self._other = torch.from_numpy(other[self._order]).long()
        self._starts = torch.from_numpy(np.searchsorted(own[self._order], np.arange(count)))

    def observe(self, surprise: Floats, information: Floats) -> None:
        self._surprise = torch.from_numpy(surprise[self._order]).float()
        totals = np.bincount(self._own, information, self._count)
        self.information = torch.from_numpy(totals).float()[:, None]

    def evidence(self, other: "_Side", mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The pull on each of our vectors and its precision, given the other side's posterior.

        Everyone is taken to have met the same mix of the other side. One rotation then makes all
        precisions diagonal, and no matrix is inverted.
        """
        share = other.information / other.information.sum().clamp(min=1e-9)
        second_moment = mean.T @ (share * mean) + (share * variance).sum(0).diag()
        scales, axes = torch.linalg.eigh(second_moment)
        pull = embedding_bag(
            self._other, mean @ axes, self._starts, mode="sum", per_sample_weights=self._surprise
        )
        return pull, self.information * scales


def _fit(users: _Side, items: _Side, category_of: Tensor, rng: np.random.Generator) -> Traits:
    def noise(rows: int) -> Tensor:
        return torch.from_numpy(rng.normal(0, 0.2, (rows, RANK))).float()

    def by_category(values: Tensor) -> Tensor:
        return torch.zeros_like(of_category).index_add(0, category_of, values)

    of_category = noise(int(category_of.max()) + 1)
    of_item = of_category[category_of] + noise(len(category_of))
    doubt = torch.zeros_like(of_item)
    for _ in range(ROUNDS):
        pull, precision = users.evidence(items, of_item, doubt)
        pull, precision = items.evidence(users, pull / (1 + precision), 1 / (1 + precision))
        doubt = 1 / (ITEM_PRECISION + precision)
        of_category = by_category(pull * doubt) / (
            by_category(precision * doubt) + CATEGORY_PRECISION
        )
        of_category[0] = 0
        of_item = (pull + ITEM_PRECISION * of_category[category_of]) * doubt
    return Traits(of_item, of_category)
