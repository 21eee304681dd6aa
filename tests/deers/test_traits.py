"""The factorisation of who liked what."""

import numpy as np
import torch

from clickloop.models.deers.arrays import Flags
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.layers import FOLDS, fixed_weights
from clickloop.models.deers.traits import Traits, TraitTables, factorise, fold_of

USERS, ITEMS = 300, 20
USER, ITEM = np.repeat(np.arange(USERS), ITEMS), np.tile(np.arange(ITEMS), USERS)
# Even users like even items, and odd users odd ones.
CLICKED = np.random.default_rng(0).random(len(USER)) < np.where(USER % 2 == ITEM % 2, 0.6, 0.1)
NO_CATEGORIES = (0,) * ITEMS


def traits_of(clicked: Flags, categories: tuple[int, ...] = NO_CATEGORIES) -> Traits:
    log_odds = np.full(len(categories), -0.6)
    return factorise(USER, ITEM, clicked, log_odds, np.array(categories), np.random.default_rng(0))


def test_items_that_the_same_users_like_are_kin_without_a_category() -> None:
    traits = traits_of(CLICKED).of_item.numpy()
    parity = np.arange(ITEMS) % 2
    assert np.array_equal(traits @ traits.T > 0, parity[:, None] == parity)


def test_an_item_never_shown_has_the_traits_of_its_category() -> None:
    traits = traits_of(CLICKED, (1, 2) * (ITEMS // 2) + (1,))
    torch.testing.assert_close(traits.of_item[ITEMS], traits.of_category[1])
    assert traits.of_item[ITEMS] @ traits.of_item[0] > 0 > traits.of_item[ITEMS] @ traits.of_item[1]


def test_only_a_users_own_fold_knows_nothing_of_their_clicks() -> None:
    user = 7
    before, after = (
        traits_of(clicked).of_item[None, :2] for clicked in (CLICKED, CLICKED ^ (user == USER))
    )
    masks = torch.from_numpy(fixed_weights(Hyperparameters())["folds"])
    unchanged = [torch.equal(before * mask, after * mask) for mask in masks]
    assert unchanged == (fold_of(np.array([user])) == np.arange(FOLDS)).tolist()


def test_an_item_without_a_row_is_looked_up_as_its_category() -> None:
    traits, tables = traits_of(CLICKED, (1,) * ITEMS), TraitTables(items=2, categories=1)
    item_rows = np.zeros(ITEMS, dtype=np.intp)
    item_rows[5] = 2
    tables.fill(traits, item_rows, np.array([0, 1]), np.ones(ITEMS, dtype=np.intp))
    found = tables.of_item[[2, 0, 0]] + tables.of_category[[1, 1, 0]]
    expected = [traits.of_item[5], traits.of_category[1], torch.zeros_like(found[0])]
    torch.testing.assert_close(found, torch.stack(expected))
