"""Two independent GRUs that take their steps together."""

import torch
from torch import Tensor, nn


class TwinGru(nn.Module):
    """Computes what two `nn.GRU`s do, in half the operations: at these sizes they are the cost."""

    def __init__(self, size: int) -> None:
        super().__init__()
        # For each GRU: the reset gate, the update gate and the new state.
        self.input_weight = nn.Parameter(torch.zeros(2, 3 * size, size))
        self.input_bias = nn.Parameter(torch.zeros(2, 3 * size, 1))
        self.hidden_weight = nn.Parameter(torch.zeros(2, 3 * size, size))
        self.hidden_bias = nn.Parameter(torch.zeros(2, 3 * size, 1))

    def forward(self, sequences: Tensor) -> Tensor:
        """From [B, 2, N, E] to the last hidden states, [B, 2, E]."""
        inputs = sequences.permute(2, 1, 3, 0).contiguous()  # [N, 2, E, B]: long rows vectorise
        size = inputs.shape[2]
        hidden = torch.zeros_like(inputs[0])
        for step in inputs:
            seen = torch.baddbmm(self.input_bias, self.input_weight, step)
            kept = torch.baddbmm(self.hidden_bias, self.hidden_weight, hidden)
            seen_gates, seen_new = seen.split_with_sizes((2 * size, size), 1)
            kept_gates, kept_new = kept.split_with_sizes((2 * size, size), 1)
            reset, update = (seen_gates + kept_gates).sigmoid_().chunk(2, 1)
            hidden = torch.lerp(torch.addcmul(seen_new, reset, kept_new).tanh_(), hidden, update)
        return hidden.permute(2, 0, 1)
