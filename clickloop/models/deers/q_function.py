"""The Q network's one definition. torch runs it to train, and NumPy to serve.

It has three parts, so that neither a state nor an item is encoded twice. B is states, K candidates
per state, N the history length, E the embedding size, H the hidden size, T the number of traits.
Whatever is computed for every pair has its features first, since only long rows vectorise.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.layers import (
    FOLDS,
    RECENCIES,
    Layer,
    Weighted,
    item_layers,
    layer,
    pair_layers,
    state_layers,
)
from clickloop.models.deers.operations import Array, Operations, keep_freed_memory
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
MATCHES = 2 * len(RECENCIES) + 2
ITEM_GAIN = 0.25  # an item's own embedding rests on few impressions: this slows it down
TRAIT_GAIN = 0.4  # brings a product of traits to the scale of the other matches
IDENTITY, CATEGORY = range(2)  # an item's keys

Derived = TypeVar("Derived")


class Items(NamedTuple):
    """Items as the network knows them; all fields have one shape. Zero stands for none."""

    identity: Array  # equal for equal items, also for those without an embedding
    category: Array  # likewise
    item_row: Array  # in the embedding tables
    category_row: Array


class Features(NamedTuple):
    """What the tables hold for some candidates, a row each."""

    keys: Array  # [..., 2]
    inputs: Array  # [..., E + RATES] the embedding, then the counted rates
    traits: Array  # [..., T]


class States(NamedTuple):
    keys: Array  # [B, 2, 2, N] by sequence, then by key
    taste: Array  # [B, 2, E] each sequence's mean embedding
    traits: Array  # [B, 2, T] in proportion to the sum of each sequence's
    first_layer: Array  # [B, 2H] the state's part of it
    baseline: Array  # [B, OUTPUTS] from the state-only head

    def take(self, index: Array, ops: Operations) -> "States":
        return States._make([ops.take(index, field) for field in self])


class Candidates(NamedTuple):
    """B is 1 for candidates that all states share."""

    embedding: Array  # [B, K, E]
    traits: Array  # [B, K, T]
    keys: Array  # [2, 1, B, K]
    first_layer: Array  # [2H, B, K] the item's part of it
    baseline: Array  # [OUTPUTS, B, K] from its counted rates


class QFunction:
    """A GRU for each sequence, a layer for each with the candidate, then joint layers."""

    ops: Operations

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        keep_freed_memory()
        self.hyperparameters = hyperparameters
        self.is_factored = hyperparameters.network == "factored"

    def weight(self, name: str) -> Array:
        """One that `Network` lists."""
        raise NotImplementedError

    def derived(self, of_weights: Callable[[Weighted], Derived]) -> Derived:
        return of_weights(self)

    def run_grus(self, inputs: Array) -> Array:
        """`TwinGru.run`, on this library's arrays."""
        raise NotImplementedError

    def encode_states(self, history: Items, fold: Array | None = None) -> States:
        """`history` is [B, 2, N]: the clicked sequence and the skipped, padded on the left.

        In training, `fold` is [B]: the fold of traits that was fitted without each user.
        """
        ops, layers = self.ops, self.derived(state_layers)
        if not self.hyperparameters.use_skips:
            history = Items(*(field * self.weight("first_only") for field in history))
        embedded = self.embed(history)  # [B, 2, N, E]
        filled = ops.xp.maximum(ops.floats(history.identity != 0).sum(2), ops.one)
        taste = embedded.sum(2) / filled[..., None]  # [B, 2, E]
        if self.hyperparameters.use_gru:
            summary = self.run_grus(ops.contiguous(ops.permute(embedded, (2, 1, 3, 0))))
        else:
            summary = taste.reshape(len(taste), -1).T  # [2E, B]
        traits = self._traits(history).sum(2) * (TRAIT_GAIN / FOLDS)
        if fold is not None:
            traits *= self.weight("folds")[fold]
        head = ops.relu(ops.affine(*layers.head_hidden, summary))
        return States(
            ops.xp.concat([history.identity[:, :, None], history.category[:, :, None]], axis=2),
            taste,
            traits,
            ops.affine(*layers.first, summary).T,
            ops.affine(*layers.head_output, head).T,
        )

    def encode_candidates(self, items: Items, rates: Array) -> Candidates:
        """`items` is [B or 1, K] and `rates` [B or 1, K, RATES]."""
        return self.encode_features(self.features(items, rates))

    def features(self, items: Items, rates: Array) -> Features:
        xp = self.ops.xp
        # An absent category must match nothing, not even another absent one.
        category = xp.where(items.category == 0, -1, items.category)
        keys = xp.concat([items.identity[..., None], category[..., None]], axis=-1)
        inputs = xp.concat([self.embed(items), rates * self.is_factored], axis=-1)
        return Features(keys, inputs, self._traits(items))

    def encode_features(self, features: Features) -> Candidates:
        """`features` are [B or 1, K]."""
        ops, layers = self.ops, self.derived(item_layers)
        *shape, width = features.inputs.shape
        inputs = features.inputs.reshape(-1, width).T
        return Candidates(
            features.inputs[..., :-RATES],
            features.traits,
            ops.contiguous(ops.permute(features.keys, (2, 0, 1)))[:, None],
            ops.dot(layers.first, inputs).reshape(-1, *shape),
            (layers.baseline @ inputs[-RATES:]).reshape(-1, *shape),
        )

    def forward(self, states: States, candidates: Candidates) -> Array:
        """The outputs for every pair, [OUTPUTS, B, K]; `q` turns them into Q values."""
        ops, layers = self.ops, self.derived(pair_layers)
        shape = -1, len(states.taste), candidates.keys.shape[3]
        first_layer = candidates.first_layer + states.first_layer.T[:, :, None]
        if not self.is_factored:
            outputs = ops.affine(*layer(self, "head"), self._joint(layers.joint, first_layer))
            return outputs.reshape(shape)
        matches = self._matches(states, candidates)
        first_layer = ops.affine(first_layer.reshape(len(first_layer), -1), layers.first, matches)
        direct = ops.dot(layers.direct, matches)
        outputs = ops.affine(direct, layers.head, self._joint(layers.joint, first_layer))
        return outputs.reshape(shape) + candidates.baseline + states.baseline.T[:, :, None]

    def reward(self, outputs: Array) -> Array:
        """The immediate part of Q. The plain network has one output for the whole."""
        if not self.is_factored:
            return outputs[0]
        return self._payment(self.ops.sigmoid(outputs))

    def q(self, outputs: Array) -> Array:
        """The expected reward of this impression and, discounted, of the rest of the visit.

        Where lists are longer than one, it is that of one place in a list of items like this one.
        """
        if not self.is_factored:
            return outputs[0]
        ops, w = self.ops, self.weight
        chance = ops.sigmoid(outputs)
        click = chance[CLICKS].clip(w("least_chance"), w("most_chance"))
        any_click = -ops.xp.expm1(w("list_size") * ops.xp.log1p(-click))
        clicks_if_any = w("list_size") * click / any_click
        stay = ops.lerp(outputs[STAYS_AFTER_SKIP], outputs[STAYS_AFTER_CLICK], clicks_if_any)
        if_clicked = ops.sigmoid(stay) * chance[VALUE_AFTER_CLICK]
        if_skipped = chance[STAYS_AFTER_SKIP] * chance[VALUE_AFTER_SKIP]
        future = w("highest_future") * ops.lerp(if_skipped, if_clicked, any_click)
        return self._payment(chance) + future

    def score(self, states: States, candidates: Candidates) -> Array:
        """Q for every pair, [B, K]."""
        return self.q(self.forward(states, candidates))

    def embed(self, items: Items) -> Array:
        """An item is its category plus what sets it apart, so a new one starts in its category."""
        embedding = self.ops.lookup(items.category_row, self.weight("categories.weight"))
        embedding += ITEM_GAIN * self.ops.lookup(items.item_row, self.weight("items.weight"))
        return embedding

    def _payment(self, chance: Array) -> Array:
        w = self.weight
        return chance[CLICKS] * (w("click_reward") + chance[ORDERS] * w("order_bonus"))

    def _traits(self, items: Items) -> Array:
        traits = self.ops.lookup(items.category_row, self.weight("traits.of_category"))
        traits += self.ops.lookup(items.item_row, self.weight("traits.of_item"))
        return traits

    def _joint(self, joint: Layer, first_layer: Array) -> Array:
        """From [2H, ...] to [H, BK]."""
        ops = self.ops
        return ops.relu(ops.affine(*joint, ops.relu(first_layer).reshape(len(first_layer), -1)))

    def _matches(self, states: States, candidates: Candidates) -> Array:
        """How each sequence holds the candidate, its category and its like: [2 * MATCHES, BK]."""
        ops, length = self.ops, states.keys.shape[3]

        def alike(history: Array, candidate: Array) -> Array:
            return (history @ candidate.mT).swapaxes(0, 1).reshape(2, 1, -1)

        same = ops.contiguous(ops.permute(states.keys, (1, 2, 3, 0)))[..., None] == candidates.keys
        times = self.weight("recency") @ ops.floats(same).reshape(4, length, -1)
        times += ops.one  # NumPy's log1p is not vectorised
        matches = [
            ops.xp.log(times).reshape(2, 2 * len(RECENCIES), -1),
            alike(states.taste, candidates.embedding),
            alike(states.traits, candidates.traits),
        ]
        return ops.xp.concat(matches, axis=1).reshape(2 * MATCHES, -1)
