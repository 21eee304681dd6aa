"""AdamW for the Q network, with the two sets of weights that learn at a pace of their own."""

from collections import defaultdict

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.network import Network

ITEM_DECAY = 50  # times the weight decay: an item keeps only what many impressions agree on
MATCH_PACE = 3  # times the learning rate: these few weights have far to go


class Optimiser:
    """Calls torch's function: its class would import the compiler, which takes seconds."""

    def __init__(self, network: Network) -> None:
        self._groups: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        self._moments: dict[Tensor, tuple[Tensor, Tensor, Tensor]] = {}
        for name, weight in network.named_parameters():
            self._groups[_rate_and_decay(name, network.hyperparameters)].append(weight)
            steps = weight.new_zeros(())
            self._moments[weight] = torch.zeros_like(weight), torch.zeros_like(weight), steps

    def descend(self, loss: Tensor) -> None:
        for weight in self._moments:
            weight.grad = None
        torch.autograd.backward(loss)
        for (rate, decay), weights in self._groups.items():
            gradients = {weight: weight.grad for weight in weights if weight.grad is not None}
            means, squares, steps = ([self._moments[w][n] for w in gradients] for n in range(3))
            with torch.no_grad():
                adamw(
                    list(gradients),
                    list(gradients.values()),
                    means,
                    squares,
                    max_exp_avg_sqs=[],
                    state_steps=steps,
                    fused=True,
                    amsgrad=False,
                    beta1=0.9,
                    beta2=0.999,
                    lr=rate,
                    weight_decay=decay,
                    eps=1e-8,
                    maximize=False,
                )


def _rate_and_decay(name: str, h: Hyperparameters) -> tuple[float, float]:
    if name == "items.weight" and h.network == "factored":  # the plain one has no counted rates
        return h.learning_rate, ITEM_DECAY * h.weight_decay
    if name == "match_head.weight":
        return MATCH_PACE * h.learning_rate, h.weight_decay / MATCH_PACE
    return h.learning_rate, h.weight_decay if "weight" in name else 0.0
