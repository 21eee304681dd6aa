"""The network's weights as its passes use them, with every mask, gain and constant folded in.

Each function is of the weights alone, so a frozen network calls it once.
"""

from typing import NamedTuple, Protocol

import numpy as np

from clickloop.models.deers.arrays import Floats, Ints
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.operations import Array, Operations
from clickloop.models.deers.rates import RATES

RECENCIES = (1.0, 0.7, 0.0)  # a match in a history is weighed evenly, by recency, and last only
FOLDS, RANK = 3, 8  # of the traits
MATCH_GAIN = 4.0  # a repeat is rare but telling: this speeds up learning what it tells


class Weighted(Protocol):
    ops: Operations

    def weight(self, name: str) -> Array: ...


class Layer(NamedTuple):
    bias: Array  # [outputs, 1]
    weight: Array  # [outputs, inputs]


class StateLayers(NamedTuple):
    first: Layer  # the state's part of the first layer
    head_hidden: Layer
    head_output: Layer  # with the slot's prior


class ItemLayers(NamedTuple):
    first: Array  # the item's part of the first layer
    baseline: Array


class PairLayers(NamedTuple):
    first: Array  # the matches' part of the first layer
    direct: Array  # from the matches to the outputs
    joint: Layer
    head: Array  # its bias is in `StateLayers.head_output`


def state_layers(network: Weighted) -> StateLayers:
    w = network.weight
    first = Layer(w("from_state.bias")[:, None], _separated(network, "from_state"))
    bias = network.ops.xp.concat([w("prior"), w("prior")[RATES:]])
    bias = bias + w("state_head.2.bias") @ w("state_say") + w("head.bias") * w("item_say")
    output = Layer(bias[:, None], w("state_say").T @ w("state_head.2.weight"))
    return StateLayers(first, layer(network, "state_head.0"), output)


def item_layers(network: Weighted) -> ItemLayers:
    w = network.weight
    return ItemLayers(w("from_item.weight"), (w("trust_in_rates") * w("rates_say")).T)


def pair_layers(network: Weighted) -> PairLayers:
    w, say = network.weight, network.weight("item_say")[:, None]
    return PairLayers(
        _separated(network, "from_matches"),
        MATCH_GAIN * say * w("match_head.weight"),
        layer(network, "joint"),
        say * w("head.weight"),
    )


def layer(network: Weighted, name: str) -> Layer:
    return Layer(network.weight(f"{name}.bias")[:, None], network.weight(f"{name}.weight"))


def fixed_weights(h: Hyperparameters) -> dict[str, Floats | Ints]:
    """Those that follow from the hyperparameters, and so are neither learnt nor stored."""
    age = np.arange(h.history_length - 1, -1, -1)
    # Which half of the first layer each sequence feeds: its own, or both.
    reach = np.eye(2) if h.separate_layers else np.ones((2, 2))
    floats = {
        "recency": np.array(RECENCIES)[:, None] ** age,  # [recencies, N]
        "reach": reach.repeat(h.hidden_size, 0)[:, :, None],
        "folds": FOLDS * np.eye(FOLDS).repeat(RANK, 1)[:, None],  # [FOLDS, 1, T]
        "click_reward": h.click_reward,
        "order_bonus": h.order_reward - h.click_reward,
        "highest_future": h.discount * h.highest_q,
        "least_chance": 1e-6,
        "most_chance": 1 - 1e-6,
    }
    weights = {name: np.array(value, np.float32) for name, value in floats.items()}
    return {**weights, "first_only": np.array([[1], [0]])}


def _separated(network: Weighted, name: str) -> Array:
    """The weights of a layer whose inputs are the clicked half, then the skipped half."""
    weight = network.weight(f"{name}.weight")
    return (weight.reshape(len(weight), 2, -1) * network.weight("reach")).reshape(weight.shape)
