"""The network's parts, the pairwise term and the sanity check."""

import pytest
import torch

from clickloop.models.deers.gru import TwinGru
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.loss import pairwise_term
from clickloop.models.deers.network import Network
from clickloop.models.deers.sanity import flaw_of


def test_the_twin_gru_equals_two_of_torchs() -> None:
    torch.manual_seed(0)
    twin, grus = TwinGru(4), [torch.nn.GRU(4, 4, batch_first=True) for _ in range(2)]
    for side, gru in enumerate(grus):
        twin.input_weight.data[side] = gru.weight_ih_l0
        twin.hidden_weight.data[side] = gru.weight_hh_l0
        twin.input_bias.data[side, :, 0] = gru.bias_ih_l0
        twin.hidden_bias.data[side, :, 0] = gru.bias_hh_l0
    sequences = torch.randn(5, 2, 7, 4)
    expected = torch.stack([gru(sequences[:, side])[1][0] for side, gru in enumerate(grus)], 1)
    torch.testing.assert_close(twin(sequences), expected)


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
