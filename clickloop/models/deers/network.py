"""The Q network on torch: its weights, and where they start. `q_function` computes with them."""

from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from clickloop.models.deers.frozen import FrozenNetwork
from clickloop.models.deers.gru import GruWeights, Step, TwinGru
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.layers import fixed_weights
from clickloop.models.deers.operations import Array, Operations, with_numpy_settings
from clickloop.models.deers.q_function import (
    MATCHES,
    OUTPUTS,
    VALUE_AFTER_CLICK,
    VALUE_AFTER_SKIP,
    QFunction,
)
from clickloop.models.deers.rates import RATES, STAYS_AFTER_CLICK, STAYS_AFTER_SKIP
from clickloop.models.deers.traits import TraitTables

TORCH = Operations(
    torch,
    torch.ones(()),
    floats=lambda flags: flags.contiguous().view(torch.uint8).float(),  # bools convert slowly
    contiguous=Tensor.contiguous,
    permute=torch.permute,
    take=lambda rows, table: table.index_select(0, rows),
    lookup=lambda rows, table: nn.functional.embedding(rows, table, padding_idx=0),
    dot=torch.mm,
    affine=torch.addmm,
    lerp=torch.lerp,
    sigmoid=torch.sigmoid,
    relu=torch.relu,
)


class _Grus(torch.autograd.Function):
    """`TwinGru` as one operation. It runs on the processor, whatever the device."""

    @staticmethod
    @with_numpy_settings
    def forward(ctx: Any, is_learning: bool, *tensors: Tensor) -> Tensor:
        ctx.inputs, *weights = (tensor.numpy(force=True) for tensor in tensors)
        ctx.grus = TwinGru(GruWeights(*weights))
        ctx.trace = list[Step]() if is_learning else None
        return torch.from_numpy(ctx.grus.run(ctx.inputs, ctx.trace)).to(tensors[0].device)

    @staticmethod
    @with_numpy_settings
    def backward(ctx: Any, of_last: Tensor) -> tuple[Tensor | None, ...]:
        of_inputs, of_weights = ctx.grus.gradients(ctx.inputs, ctx.trace, of_last.numpy(force=True))
        gradients = (torch.from_numpy(each).to(of_last.device) for each in (of_inputs, *of_weights))
        return None, *gradients


class Network(QFunction, nn.Module):
    ops = TORCH
    list_size: Tensor

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        super().__init__(h := hyperparameters)
        embedding, hidden = h.embedding_size, h.hidden_size
        self.items = nn.Embedding(h.embedded_items + 1, embedding, padding_idx=0)
        self.categories = nn.Embedding(h.embedded_categories + 1, embedding, padding_idx=0)
        self.traits = TraitTables(h.embedded_items, h.embedded_categories)
        self.grus = _twin_gru(embedding) if h.use_gru else None
        self.from_state = nn.Linear(2 * embedding, 2 * hidden)
        self.from_item = nn.Linear(embedding + RATES, 2 * hidden, bias=False)
        self.from_matches = nn.Linear(2 * MATCHES, 2 * hidden, bias=False)
        self.joint = nn.Linear(2 * hidden, hidden)
        self.head = nn.Linear(hidden, OUTPUTS)
        self.state_head = nn.Sequential(
            nn.Linear(2 * embedding, hidden), nn.ReLU(), nn.Linear(hidden, OUTPUTS)
        )
        self.match_head = nn.Linear(2 * MATCHES, OUTPUTS, bias=False)
        self.trust_in_rates = nn.Parameter(torch.eye(RATES, OUTPUTS))
        self.prior = nn.Parameter(torch.zeros(RATES + 1))  # one value serves both outcomes

        for name, value in fixed_weights(h).items():
            self.register_buffer(name, torch.from_numpy(value), persistent=False)
        self.expect_lists_of(1.0)

    def expect_lists_of(self, size: float) -> None:
        """Set the usual number of items in a list, and with it who has a say in each output.

        The longer the list, the less one item decides about the future, and the more of what it
        would be credited with is noise.
        """
        after_click = [STAYS_AFTER_CLICK, VALUE_AFTER_CLICK]
        after_skip = [STAYS_AFTER_SKIP, VALUE_AFTER_SKIP]
        say = torch.ones(OUTPUTS)
        say[[STAYS_AFTER_CLICK, STAYS_AFTER_SKIP]] = 1 / size
        say[[VALUE_AFTER_CLICK, VALUE_AFTER_SKIP]] = max(0.0, 2 - size)
        # What follows a skip is the state's doing; what follows a click departs from that.
        item_say = say.clone()
        item_say[after_skip] = 0
        state_say = torch.diag(item_say)
        state_say[after_skip, after_skip] = state_say[after_skip, after_click] = 1
        # Only its own count ties an item to what follows a skip. Where nearly all are skips, any
        # noise there outweighs the clicks, and the maximum in the target feeds on it.
        rates_say = item_say.repeat(RATES, 1)
        rates_say[STAYS_AFTER_SKIP, STAYS_AFTER_SKIP] = say[STAYS_AFTER_SKIP]
        for name, value in {
            "list_size": torch.tensor([size]),
            "item_say": item_say,
            "rates_say": rates_say,
            "state_say": state_say,
        }.items():
            self.register_buffer(name, value.to(self.prior.device))

    @torch.no_grad()
    def initialise(self, generator: torch.Generator) -> None:
        """Start with outputs that say what the counted rates say, and no more."""
        for name, weight in self.named_parameters():
            if "bias" in name:
                weight.zero_()
            elif "weight" in name:
                weight.normal_(std=weight.shape[-1] ** -0.5, generator=generator)
        self.items.weight.mul_(0.1)
        for table in (self.items, self.categories):
            table.weight[0] = 0
        self.head.weight.mul_(0.1)
        self.match_head.weight.zero_()
        self.state_head.get_parameter("2.weight").zero_()

    @torch.no_grad()
    def expect_rates(self, rates: Tensor) -> None:
        """Centre the outputs on a slot's log odds, [RATES], and on the value that they imply."""
        h = self.hyperparameters
        click, order, stay_after_click, stay_after_skip = rates.sigmoid()
        reward = click * (h.click_reward + order * (h.order_reward - h.click_reward))
        value = reward / (1 - h.discount * torch.lerp(stay_after_skip, stay_after_click, click))
        self.prior[:RATES] = rates
        self.prior[STAYS_AFTER_CLICK].lerp_(rates[STAYS_AFTER_SKIP], 1 - 1 / float(self.list_size))
        self.prior[RATES] = torch.logit(value / h.highest_q, eps=1e-6)

    def weight(self, name: str) -> Array:
        return attrgetter(name)(self)

    def run_grus(self, inputs: Array) -> Array:
        weights = (self.weight(f"grus.{name}") for name in GruWeights._fields)
        return _Grus.apply(torch.is_grad_enabled(), inputs, *weights)

    def frozen(self) -> FrozenNetwork:
        """On the processor, the two share their weights' memory."""
        weights = {name: each.numpy(force=True) for name, each in self.state_dict().items()}
        return FrozenNetwork(self.hyperparameters, weights)


def _twin_gru(size: int) -> nn.ParameterDict:
    return nn.ParameterDict(
        [
            (name, torch.zeros(2, 3 * size, 1 if "bias" in name else size))
            for name in GruWeights._fields
        ]
    )
