"""The network's GRUs as a peer would run them: on the kernel behind `nn.GRU`."""

import torch

from clickloop.models.deers.operations import Array
from clickloop.models.deers.q_function import QFunction

_WEIGHTS = "input_weight", "hidden_weight", "input_bias", "hidden_bias"


def run_torch_grus(network: QFunction, inputs: Array) -> Array:
    """In place of `QFunction.run_grus`."""
    sequences, lasts = torch.as_tensor(inputs).permute(1, 0, 3, 2).contiguous(), []
    for side, sequence in enumerate(sequences):
        weights = [torch.as_tensor(network.weight(f"grus.{n}"))[side].squeeze(1) for n in _WEIGHTS]
        start = torch.zeros_like(sequence[:1])
        lasts.append(torch.gru(sequence, start, weights, True, 1, 0.0, False, False, False)[1][0].T)
    last = torch.cat(lasts)
    return last if torch.is_tensor(inputs) else last.numpy()
