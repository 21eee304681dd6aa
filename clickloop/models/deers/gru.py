"""Two independent GRUs that take their steps together."""

from typing import NamedTuple

from clickloop.models.deers.operations import Array, Operations


class TwinGru(NamedTuple):
    """Computes what two `nn.GRU`s do, in half the operations: at these sizes they are the cost.

    For each GRU, the rows are those of the reset gate, the update gate and the new state.
    """

    input_weight: Array  # [2, 3E, E]
    input_bias: Array  # [2, 3E, 1]
    hidden_weight: Array
    hidden_bias: Array

    def run(self, sequences: Array, ops: Operations) -> Array:
        """From [B, 2, N, E] to the last hidden states, [B, 2, E]."""
        inputs = ops.floats(sequences.swapaxes(0, 2).swapaxes(2, 3))  # [N, 2, E, B]: long rows
        size = inputs.shape[2]
        hidden = ops.xp.zeros_like(inputs[0])
        for step in inputs:
            seen = ops.affine(self.input_bias, self.input_weight, step)
            kept = ops.affine(self.hidden_bias, self.hidden_weight, hidden)
            seen_gates, seen_new = ops.split(seen, 2 * size)
            kept_gates, kept_new = ops.split(kept, 2 * size)
            reset, update = ops.split(ops.sigmoid(seen_gates + kept_gates), size)
            hidden = ops.lerp(ops.xp.tanh(seen_new + reset * kept_new), hidden, update)
        return hidden.swapaxes(0, 2).swapaxes(1, 2)
