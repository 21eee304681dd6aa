"""Tensors drawn from the replay buffer."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from clickloop.models.deers.arrays import Floats, Ints
from clickloop.models.deers.frozen import FrozenNetwork
from clickloop.models.deers.operations import with_numpy_settings
from clickloop.models.deers.q_function import Items
from clickloop.models.deers.replay import Replay
from clickloop.models.deers.steps import GOES_ON, NO_COMPETITOR, OPEN, SKIP
from clickloop.models.deers.traits import fold_of

POOL_SIZE = 16
VALUED_SHARE = 1 / 3  # of a batch: a value varies far less than a click, and costs more to find


class Batch(NamedTuple):
    """B lists holding I impressions."""

    history: Items  # [B, 2, N]
    fold: Tensor  # [B] of the traits
    owner: Tensor  # [I] the list of each impression
    items: Items  # [I, 2] the item shown and its competitor
    rates: Tensor  # [I, 2, RATES]
    feedback: Tensor  # [I] SKIP, CLICK or ORDER
    lead: Tensor  # [I] 1 if the item did better than its competitor, -1 if worse, 0 without one
    size: Tensor  # [B]
    sequel: Tensor  # [B] GOES_ON, ENDS or OPEN
    valued: Tensor  # [I] whether to learn from `next_value`
    next_value: Tensor  # [I] the target network's best Q at the next list; 0 without one


class Batches:
    """`item_rows` and `category_rows` give the embedding row of each number in `replay`."""

    def __init__(
        self,
        replay: Replay,
        item_rows: Ints,
        category_rows: Ints,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._replay = replay
        self._item_rows = item_rows
        self._category_rows = category_rows[replay.category_of]
        self._clicked_items = replay.steps.item[replay.steps.feedback != SKIP]
        self._rng = rng
        self._device = device

    def draw(self, steps: Ints, target: FrozenNetwork) -> Batch:
        replay, all_steps = self._replay, self._replay.steps
        dropout = target.hyperparameters.item_dropout
        shown, owner = replay.impressions_of(steps)
        competitor = replay.competitor[shown]
        pair = np.stack([shown, np.where(competitor == NO_COMPETITOR, shown, competitor)], axis=1)
        feedback = all_steps.feedback[pair].astype(np.int64)
        sequel = all_steps.sequel[steps]

        valued = sequel != OPEN
        if target.is_factored:  # it learns whether a visit goes on apart from what that is worth
            share = VALUED_SHARE if target.hyperparameters.discount else 0
            valued = (sequel == GOES_ON) & (self._rng.random(len(steps)) < share)
        goes_on = valued & (sequel == GOES_ON)
        next_value = np.zeros(len(steps), np.float32)
        if goes_on.any() and target.hyperparameters.discount:
            # The best of a sample stands in for the best of the catalogue, whatever its size.
            pool = self._rng.choice(self._clicked_items, size=POOL_SIZE)
            q = self.q_values(steps[goes_on] + 1, pool, target)
            next_value[goes_on] = q.max(1)
        tensor = self._tensor
        return Batch(
            history=Items(*map(tensor, self._items(all_steps.state[steps], dropout))),
            fold=tensor(fold_of(replay.user[steps])),
            owner=tensor(owner),
            items=Items(*map(tensor, self._items(all_steps.item[pair], dropout))),
            rates=tensor(replay.rates.when_shown[pair]),
            feedback=tensor(feedback[:, 0]),
            lead=tensor(np.sign(feedback[:, 0] - feedback[:, 1]).astype(np.float32)),
            size=tensor(all_steps.size[steps].astype(np.float32)),
            sequel=tensor(sequel),
            valued=tensor(valued[owner].astype(np.float32)),
            next_value=tensor(next_value[owner]),
        )

    @with_numpy_settings
    def q_values(self, steps: Ints, pool: Ints, network: FrozenNetwork) -> Floats:
        """Q at these steps, [B, 1 + K]: of the item that led each, and of the K in `pool`."""
        replay = self._replay
        history, fold = self._items(replay.steps.state[steps]), fold_of(replay.user[steps])
        states = network.encode_states(history, fold)
        top = replay.steps.item[replay.first[steps]][:, None]
        candidates = (
            network.encode_candidates(self._items(items), replay.rates.of_item[items])
            for items in (top, pool[None])
        )
        outputs = [network.forward(states, each) for each in candidates]
        q: Floats = network.q(np.concatenate(outputs, axis=2))
        return q

    def _items(self, numbers: Ints, dropout: float = 0.0) -> Items:
        numbers = numbers.astype(np.intp)
        item_rows = self._item_rows.take(numbers)
        if dropout:
            item_rows *= self._rng.random(numbers.shape) >= dropout
        category = self._replay.category_of.take(numbers)
        return Items(numbers, category, item_rows, self._category_rows.take(numbers))

    def _tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(array).to(self._device)
