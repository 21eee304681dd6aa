"""Two independent GRUs that take their steps together, and their gradients.

At these sizes the number of operations is the cost, so they work in place, on NumPy. That rules
out autograd. N is steps, B sequences, E a GRU's size, and 2E both GRUs, one above the other.
"""

from typing import NamedTuple

import numpy as np

from clickloop.models.deers.arrays import Floats
from clickloop.models.deers.operations import NUMPY, Array


class GruWeights(NamedTuple):
    """Those of two `nn.GRU`s. For each, the rows are the reset gate, update gate and new state."""

    input_weight: Array  # [2, 3E, E]
    input_bias: Array  # [2, 3E, 1]
    hidden_weight: Array
    hidden_bias: Array


class Step(NamedTuple):
    """What a step leaves for the gradients."""

    before: Floats  # [2E + 1, B] the hidden state, above a row of ones
    parts: Floats  # [3, 2E, B] the reciprocals of the two gates, and the new state


class TwinGru:
    def __init__(self, weights: GruWeights) -> None:
        self._weights = weights
        size = weights.input_weight.shape[2]
        # [3, 2, E, E or 1]. The gates' are negated, ready for the exponential in their sigmoid.
        signs = np.array([-1, -1, 1], np.float32)[:, None, None, None]
        self._from_input, input_bias, from_hidden, hidden_bias = (
            signs * each.reshape(2, 3, size, -1).swapaxes(0, 1) for each in weights
        )
        # One matrix for both GRUs, whose last column is the biases that can be added there.
        matrix = np.zeros((3, 2, size, 2 * size + 1), np.float32)
        matrix[:, 0, :, :size], matrix[:, 1, :, size:-1] = from_hidden.swapaxes(0, 1)
        matrix[..., -1:] = hidden_bias
        matrix[:2, ..., -1:] += input_bias[:2]
        self._from_hidden = matrix.reshape(6 * size, -1)
        self._new_bias = input_bias[2].reshape(-1, 1)

    def run(self, inputs: Floats, trace: list[Step] | None = None) -> Floats:
        """From [N, 2, E, B] to the last hidden states, [2E, B]. Call it with NumPy's settings."""
        length, _, size, count = inputs.shape
        seen = (self._from_input @ inputs[:, None]).reshape(length, 6 * size, count)
        seen_gates, seen_new = seen[:, : 4 * size], seen[:, 4 * size :]
        seen_new += self._new_bias

        before = np.zeros((2 * size + 1, count), np.float32)
        before[-1] = one = NUMPY.one
        kept = np.empty((6 * size, count), np.float32)
        hidden, gates, parts = before[:-1], kept[: 4 * size], kept.reshape(3, -1, count)
        over_reset, over_update, new = parts[0], parts[1], parts[2]
        for step in range(length):
            self._from_hidden.dot(before, kept)
            gates += seen_gates[step]
            np.exp(gates, gates)
            gates += one
            new /= over_reset
            new += seen_new[step]
            np.tanh(new, new)
            if trace is not None:
                trace.append(Step(before.copy(), parts.copy()))
            hidden -= new
            hidden /= over_update
            hidden += new
        return hidden

    def gradients(
        self, inputs: Floats, trace: list[Step], of_last: Floats
    ) -> tuple[Floats, GruWeights]:
        """Of `inputs` and of the weights, given that of what `run` returned."""
        _, _, size, count = inputs.shape
        input_weight, _, hidden_weight, _ = self._weights
        of_inputs, of_hidden = np.empty_like(inputs), of_last.reshape(2, size, count)
        of = GruWeights(*map(np.zeros_like, self._weights))
        of_sums = np.empty((2, 3, size, count), np.float32)  # what goes into the three parts
        of_reset, of_update, of_new = of_sums.swapaxes(0, 1)
        of_rows, ones = of_sums.reshape(2, -1, count), np.ones((count, 1), np.float32)
        for step, (before, parts) in reversed(list(enumerate(trace))):
            hidden, new = before[:-1].reshape(2, size, count), parts[2].reshape(2, size, count)
            reset, update = (1 / parts[:2]).reshape(2, 2, size, count)
            kept_new = self._from_hidden[4 * size :].dot(before).reshape(2, size, count)

            carried = of_hidden * update
            renewed = of_hidden - carried
            np.multiply(renewed, 1 - new * new, of_new)
            np.multiply(renewed * update, hidden - new, of_update)
            of_kept_new = of_new * reset
            np.multiply(of_new - of_kept_new, reset * kept_new, of_reset)

            np.matmul(input_weight.mT, of_rows, of_inputs[step])
            of.input_weight[...] += of_rows @ inputs[step].mT
            of.input_bias[...] += of_rows @ ones
            of_new[...] = of_kept_new  # the hidden state's share went through the reset gate
            of_hidden = hidden_weight.mT @ of_rows + carried
            of.hidden_weight[...] += of_rows @ hidden.mT
            of.hidden_bias[...] += of_rows @ ones
        return of_inputs, of
