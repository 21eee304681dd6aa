"""The Q network's one definition. torch runs it to train, and NumPy to serve.

It has three parts, so that neither a state nor an item is encoded twice. B is states, K candidates
per state, N the history length, E the embedding size, H the hidden size, T the number of traits.
Whatever is computed for every pair has its features first, since only long rows vectorise.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from clickloop.models.deers.arrays import Floats, Ints
from clickloop.models.deers.gru import TwinGru
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.operations import NUMPY, Array, Operations
from clickloop.models.deers.rates import (
    CLICKS,
    ORDERS,
    RATES,
    STAYS_AFTER_CLICK,
    STAYS_AFTER_SKIP,
)

# The factored network's outputs are log odds: the four rates, then the next state's value as a
# share of the highest possible.
VALUE_AFTER_CLICK, VALUE_AFTER_SKIP = RATES, RATES + 1
OUTPUTS = RATES + 2
RECENCIES = (1.0, 0.7, 0.0)  # a match in a history is weighed evenly, by recency, and last only
MATCHES = 2 * len(RECENCIES) + 2
FOLDS = 3  # of the traits
ITEM_GAIN = 0.25  # an item's own embedding rests on few impressions: this slows it down
MATCH_GAIN = 4.0  # a repeat is rare but telling: this speeds up learning what it tells
TRAIT_GAIN = 0.4  # brings a product of traits to the scale of the other matches


class Items(NamedTuple):
    """Items as the network knows them; all fields have one shape. Zero stands for none."""

    identity: Array  # equal for equal items, also for those without an embedding
    category: Array  # likewise
    item_row: Array  # in the embedding tables
    category_row: Array


class States(NamedTuple):
    identity: Array  # [B, 2, N]
    category: Array  # [B, 2, N]
    taste: Array  # [B, 2, E] each sequence's mean embedding
    traits: Array  # [B, 2, T] the sum of each sequence's
    first_layer: Array  # [B, 2H] the state's part of it
    baseline: Array  # [B, OUTPUTS] from the state-only head

    def take(self, index: Array) -> "States":
        return States(*(field[index] for field in self))


class Candidates(NamedTuple):
    """B is 1 for candidates that all states share."""

    identity: Array  # [B, K]
    category: Array  # [B, K]
    embedding: Array  # [B, K, E]
    traits: Array  # [B, K, T]
    first_layer: Array  # [2H, B, K] the item's part of it
    baseline: Array  # [OUTPUTS, B, K] from its counted rates


class QFunction:
    """A GRU for each sequence, a layer for each with the candidate, then joint layers."""

    ops: Operations

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        self.hyperparameters = h = hyperparameters
        self.is_factored = h.network == "factored"
        self.highest_q = max(h.click_reward, h.order_reward) / (1 - h.discount)

    def weight(self, name: str) -> Array:
        """One that `Network` lists."""
        raise NotImplementedError

    def encode_states(self, history: Items) -> States:
        """`history` is [B, 2, N]: the clicked sequence and the skipped, padded on the left."""
        ops, w = self.ops, self.weight
        if not self.hyperparameters.use_skips:
            history = Items(*(field * w("first_only") for field in history))
        embedded = self.embed(history)  # [B, 2, N, E]
        filled = ops.floats((history.identity != 0).sum(2).clip(min=1))
        summary = taste = embedded.sum(2) / filled[..., None]  # [B, 2, E]
        if self.hyperparameters.use_gru:
            summary = TwinGru(*(w(f"grus.{name}") for name in TwinGru._fields)).run(embedded, ops)
        summary = summary.reshape(len(summary), -1)  # [B, 2E]
        first_layer = summary @ self._separated("from_state").T + w("from_state.bias")
        # An absent category must match nothing, not even another absent one.
        category = ops.xp.where(history.category == 0, -1, history.category)
        head = self._layer("state_head.2", ops.relu(self._layer("state_head.0", summary.T)))
        baseline = ops.xp.concat([w("prior"), w("prior")[RATES:]]) + head.T @ w("state_say")
        traits = self._traits(history).sum(2) / FOLDS
        return States(history.identity, category, taste, traits, first_layer, baseline)

    def encode_candidates(self, items: Items, rates: Array) -> Candidates:
        """`items` is [B or 1, K] and `rates` [B or 1, K, RATES]."""
        w, shape = self.weight, items.identity.shape
        rates = rates.reshape(-1, RATES) * self.is_factored
        embedding = self.embed(items)
        features = self.ops.xp.concat([embedding.reshape(len(rates), -1), rates], axis=1)
        first_layer = (w("from_item.weight") @ features.T).reshape(-1, *shape)
        baseline = ((w("trust_in_rates") * w("rates_say")).T @ rates.T).reshape(-1, *shape)
        traits = self._traits(items)
        return Candidates(items.identity, items.category, embedding, traits, first_layer, baseline)

    def forward(self, states: States, candidates: Candidates) -> Array:
        """The outputs for every pair, [B, K, OUTPUTS]; `q` turns them into Q values."""
        shape = len(states.taste), candidates.identity.shape[1]
        if self.is_factored:
            matches = self._matches(states, candidates)
            first_layer = (self._separated("from_matches") @ matches).reshape(-1, *shape)
            first_layer += candidates.first_layer
            first_layer += states.first_layer.T[:, :, None]
            advantage = self._joint_layers(first_layer)
            advantage += (MATCH_GAIN * self.weight("match_head.weight")) @ matches
            outputs = (advantage * self.weight("item_say")[:, None]).reshape(-1, *shape)
            outputs += candidates.baseline
            outputs += states.baseline.T[:, :, None]
        else:
            first_layer = candidates.first_layer + states.first_layer.T[:, :, None]
            outputs = self._joint_layers(first_layer).reshape(-1, *shape)
        return outputs.swapaxes(0, 1).swapaxes(1, 2)

    def reward(self, outputs: Array) -> Array:
        """The immediate part of Q. The plain network has one output for the whole."""
        if not self.is_factored:
            return outputs[..., 0]
        sigmoid = self.ops.sigmoid
        return self._payment(sigmoid(outputs[..., CLICKS]), sigmoid(outputs[..., ORDERS]))

    def q(self, outputs: Array) -> Array:
        """The expected reward of this impression and, discounted, of the rest of the visit.

        Where lists are longer than one, it is that of one place in a list of items like this one.
        """
        if not self.is_factored:
            return outputs[..., 0]
        ops, list_size = self.ops, self.weight("list_size")
        odds = outputs.swapaxes(1, 2).swapaxes(0, 1)
        chance = ops.sigmoid(odds)
        click = chance[CLICKS].clip(1e-6, 1 - 1e-6)
        any_click = -ops.xp.expm1(list_size * ops.xp.log1p(-click))
        clicks_if_any = list_size * click / any_click
        stay = ops.sigmoid(ops.lerp(odds[STAYS_AFTER_SKIP], odds[STAYS_AFTER_CLICK], clicks_if_any))
        if_clicked = stay * chance[VALUE_AFTER_CLICK]
        if_skipped = chance[STAYS_AFTER_SKIP] * chance[VALUE_AFTER_SKIP]
        future = self.highest_q * ops.lerp(if_skipped, if_clicked, any_click)
        reward = self._payment(chance[CLICKS], chance[ORDERS])
        return reward + self.hyperparameters.discount * future

    def score(self, states: States, candidates: Candidates) -> Array:
        """Q for every pair, [B, K]."""
        return self.q(self.forward(states, candidates))

    def embed(self, items: Items) -> Array:
        """An item is its category plus what sets it apart, so a new one starts in its category."""
        embedding = self.ops.lookup(items.category_row, self.weight("categories.weight"))
        embedding += ITEM_GAIN * self.ops.lookup(items.item_row, self.weight("items.weight"))
        return embedding

    def _payment(self, click: Array, order: Array) -> Array:
        h = self.hyperparameters
        return click * (h.click_reward + order * (h.order_reward - h.click_reward))

    def _traits(self, items: Items) -> Array:
        traits = self.ops.lookup(items.category_row, self.weight("traits.of_category"))
        traits += self.ops.lookup(items.item_row, self.weight("traits.of_item"))
        return traits

    def _layer(self, name: str, inputs: Array) -> Array:
        outputs = self.weight(f"{name}.weight") @ inputs
        outputs += self.weight(f"{name}.bias")[:, None]
        return outputs

    def _separated(self, name: str) -> Array:
        """The weights of a layer whose inputs are the clicked half, then the skipped half."""
        weight = self.weight(f"{name}.weight")
        return (weight.reshape(len(weight), 2, -1) * self.weight("reach")).reshape(weight.shape)

    def _joint_layers(self, first_layer: Array) -> Array:
        inputs = self.ops.relu(first_layer).reshape(len(first_layer), -1)
        return self._layer("head", self.ops.relu(self._layer("joint", inputs)))

    def _matches(self, states: States, candidates: Candidates) -> Array:
        """How each sequence holds the candidate, its category and its like: [2 * MATCHES, BK]."""
        ops = self.ops

        def weighed(history: Array, candidate: Array) -> Array:
            same = history.swapaxes(0, 1).swapaxes(1, 2)[..., None] == candidate  # [2, N, B, K]
            times = self.weight("recency") @ ops.floats(same).reshape(2, history.shape[2], -1)
            return ops.xp.log(1 + times)  # NumPy's log1p is not vectorised

        def alike(history: Array, candidate: Array) -> Array:
            return (history @ candidate.mT).swapaxes(0, 1).reshape(2, 1, -1)

        matches = [
            weighed(states.identity, candidates.identity),
            weighed(states.category, candidates.category),
            alike(states.taste, candidates.embedding),
            alike(TRAIT_GAIN * states.traits, candidates.traits),
        ]
        return ops.xp.concat(matches, axis=1).reshape(2 * MATCHES, -1)


class FrozenNetwork(QFunction):
    """The network on NumPy, with trained weights. Run it under `numpy_settings`."""

    ops = NUMPY

    def __init__(self, hyperparameters: Hyperparameters, weights: Mapping[str, Array]) -> None:
        super().__init__(hyperparameters)
        self._weights = {**weights, **fixed_weights(hyperparameters)}

    def weight(self, name: str) -> Array:
        return self._weights[name]


def fixed_weights(h: Hyperparameters) -> dict[str, Floats | Ints]:
    """Those that follow from the hyperparameters, and so are neither learnt nor stored."""
    age = np.arange(h.history_length - 1, -1, -1)
    # Which half of the first layer each sequence feeds: its own, or both.
    reach = np.eye(2) if h.separate_layers else np.ones((2, 2))
    return {
        "recency": (np.array(RECENCIES)[:, None] ** age).astype(np.float32),  # [recencies, N]
        "reach": reach.repeat(h.hidden_size, 0)[:, :, None].astype(np.float32),
        "first_only": np.array([[1], [0]]),
    }
