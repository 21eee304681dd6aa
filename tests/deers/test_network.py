"""The network's parts, the pairwise term and the sanity check."""

from typing import Any

import pytest
import torch

from clickloop.models.deers.gru import TwinGru
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.loss import pairwise_term
from clickloop.models.deers.network import TORCH, Network
from clickloop.models.deers.operations import Array
from clickloop.models.deers.q_function import FrozenNetwork, Items, QFunction
from clickloop.models.deers.rates import RATES
from clickloop.models.deers.sanity import flaw_of


def test_the_twin_gru_equals_two_of_torchs() -> None:
    torch.manual_seed(0)
    grus = [torch.nn.GRU(4, 4, batch_first=True) for _ in range(2)]
    twin = TwinGru(
        torch.stack([gru.weight_ih_l0 for gru in grus]),
        torch.stack([gru.bias_ih_l0[:, None] for gru in grus]),
        torch.stack([gru.weight_hh_l0 for gru in grus]),
        torch.stack([gru.bias_hh_l0[:, None] for gru in grus]),
    )
    sequences = torch.randn(5, 2, 7, 4)
    expected = torch.stack([gru(sequences[:, side])[1][0] for side, gru in enumerate(grus)], 1)
    torch.testing.assert_close(twin.run(sequences, TORCH), expected)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"network": "plain"},
        {"use_gru": False, "separate_layers": False},
        {"use_skips": False, "history_length": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("lists", [1, 5], ids=["shared candidates", "each their own"])
def test_numpy_and_torch_give_the_same_q(shape: dict[str, Any], lists: int) -> None:
    torch.manual_seed(0)
    network = Network(h := Hyperparameters(**shape)).requires_grad_(False)
    for weight in *network.parameters(), *network.traits.buffers():
        weight.normal_(std=0.2)
    network.expect_lists_of(1.5)
    history, items = torch.randint(6, (4, 5, 2, h.history_length)), torch.randint(6, (4, lists, 7))
    rates = torch.randn(lists, 7, RATES)

    def q(net: QFunction, history: Array, items: Array, rates: Array) -> Array:
        states = net.encode_states(Items(*history))
        return net.score(states, net.encode_candidates(Items(*items), rates))

    frozen = FrozenNetwork(h, {name: each.numpy() for name, each in network.state_dict().items()})
    served = q(frozen, history.numpy(), items.numpy(), rates.numpy())
    trained = q(network, history, items, rates)
    torch.testing.assert_close(torch.from_numpy(served), trained, rtol=1e-4, atol=1e-5)


def test_only_the_signed_pairwise_term_is_bounded_and_minds_the_order() -> None:
    gap, lead = torch.tensor([1e3, -1e3, 1e3, 1e3]), torch.tensor([1.0, 1.0, -1.0, 0.0])
    assert pairwise_term(gap, lead, Hyperparameters()).tolist() == [0, 1, 1, 0]
    squared = pairwise_term(gap, lead, Hyperparameters(pairwise="squared"))
    assert squared.tolist() == [-1e6, -1e6, -1e6, 0]


@pytest.mark.parametrize(
    ("q", "flaw"),
    [
        ([[1.0, 2.0], [0.0, 99.0]], "None"),
        ([[1.0, float("nan")]], "not finite"),
        ([[1.0, 500.0]], "rewards allow 0 to 100"),
        ([[1.0, -50.0]], "rewards allow 0 to 100"),
        ([[1.0, 1.0], [3.0, 3.0]], "collapsed"),
    ],
)
def test_the_sanity_check_names_the_flaw(q: list[list[float]], flaw: str) -> None:
    assert flaw in str(flaw_of(Network(Hyperparameters()), torch.tensor(q), items_differ=True))
