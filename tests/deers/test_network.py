"""The network's parts, the pairwise term and the sanity check."""

from typing import Any

import pytest
import torch

from clickloop.models.deers.frozen import FrozenNetwork
from clickloop.models.deers.gru import GruWeights
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.loss import pairwise_term
from clickloop.models.deers.network import Network
from clickloop.models.deers.operations import Array
from clickloop.models.deers.q_function import Items, QFunction
from clickloop.models.deers.rates import RATES
from clickloop.models.deers.sanity import flaw_of


@pytest.mark.parametrize("scale", [1, 1_000], ids=["usual", "saturated"])
def test_the_twin_gru_and_its_gradients_equal_two_of_torchs(scale: int) -> None:
    torch.manual_seed(0)
    grus = [torch.nn.GRU(4, 4) for _ in range(2)]
    network = Network(Hyperparameters(embedding_size=4))
    ours = [network.weight(f"grus.{name}") for name in GruWeights._fields]
    names = "weight_ih_l0", "bias_ih_l0", "weight_hh_l0", "bias_hh_l0"
    theirs = [getattr(gru, name) for name in names for gru in grus]
    torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(theirs), ours)
    inputs, pull = (scale * torch.randn(7, 2, 4, 5)).requires_grad_(), torch.randn(8, 5)

    def with_gradients(last: torch.Tensor, weights: list[torch.Tensor]) -> torch.Tensor:
        gradients = torch.autograd.grad(last, [inputs, *weights], pull)
        return torch.cat([each.flatten() for each in (last, *gradients)])

    expected = torch.cat([gru(inputs[:, side].mT)[1][0].T for side, gru in enumerate(grus)])
    if scale == 1:
        torch.testing.assert_close(network.run_grus(inputs), expected)
    torch.testing.assert_close(
        with_gradients(network.run_grus(inputs), ours),
        with_gradients(expected, theirs),
        rtol=1e-3,
        atol=1e-5 * scale,
    )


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
