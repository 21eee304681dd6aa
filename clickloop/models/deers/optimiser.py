"""AdamW for the Q network, with the two sets of weights that learn at a pace of their own."""

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim.adamw import adamw

from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.network import Network

ITEM_DECAY = 50  # times the weight decay: an item keeps only what many impressions agree on
MATCH_PACE = 3  # times the learning rate: these few weights have far to go


class Optimiser:
    """Calls torch's function: its class would import the compiler, which takes seconds."""

    def __init__(self, network: Network) -> None:
        self.weights = flattened(network)
        paces = _by_pace(network)
        self._parameters = [each for group in paces.values() for each in group]
        self._gradients, means, squares = (torch.zeros_like(self.weights) for _ in range(3))
        sizes = [sum(map(torch.numel, group)) for group in paces.values()]
        parts = (
            torch.split(each, sizes) for each in (self.weights, self._gradients, means, squares)
        )
        steps = [self.weights.new_zeros(()) for _ in paces]
        self._groups = list(zip(paces, *parts, steps, strict=True))

    def descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        torch.cat([each.flatten() for each in gradients], out=self._gradients)
        for (rate, decay), weights, gradient, means, squares, steps in self._groups:
            adamw(
                [weights],
                [gradient],
                [means],
                [squares],
                max_exp_avg_sqs=[],
                state_steps=[steps],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )


def flattened(network: Network) -> Tensor:
    """Moves the weights into one vector, so that one operation can change them all."""
    parameters = [each for group in _by_pace(network).values() for each in group]
    vector = parameters_to_vector(parameters).detach()
    vector_to_parameters(vector, parameters)
    return vector


def _by_pace(network: Network) -> dict[tuple[float, float], list[Tensor]]:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, weight in network.named_parameters():
        groups.setdefault(_rate_and_decay(name, network.hyperparameters), []).append(weight)
    return groups


def _rate_and_decay(name: str, h: Hyperparameters) -> tuple[float, float]:
    if name == "items.weight" and h.network == "factored":  # the plain one has no counted rates
        return h.learning_rate, ITEM_DECAY * h.weight_decay
    if name == "match_head.weight":
        return MATCH_PACE * h.learning_rate, h.weight_decay / MATCH_PACE
    return h.learning_rate, h.weight_decay if "weight" in name else 0.0
