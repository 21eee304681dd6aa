"""The Q network, in three parts so that neither a state nor an item is encoded twice.

B is states, K candidates per state, N the history length, E the embedding size, H the hidden size,
T the number of traits.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from clickloop.models.deers.gru import TwinGru
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.rates import (
    CLICKS,
    ORDERS,
    RATES,
    STAYS_AFTER_CLICK,
    STAYS_AFTER_SKIP,
)
from clickloop.models.deers.traits import TraitTables, within

# The factored network's outputs are log odds: the four rates, then the next state's value as a
# share of the highest possible.
VALUE_AFTER_CLICK, VALUE_AFTER_SKIP = RATES, RATES + 1
OUTPUTS = RATES + 2
RECENCIES = (1.0, 0.7, 0.0)  # a match in a history is weighed evenly, by recency, and last only
MATCHES = 2 * len(RECENCIES) + 2
ITEM_GAIN = 0.25  # an item's own embedding rests on few impressions: this slows it down
MATCH_GAIN = 4.0  # a repeat is rare but telling: this speeds up learning what it tells
TRAIT_GAIN = 0.4  # brings a product of traits to the scale of the other matches


class Items(NamedTuple):
    """Items as the network knows them; all fields have one shape. Zero stands for none."""

    identity: Tensor  # equal for equal items, also for those without an embedding
    category: Tensor  # likewise
    item_row: Tensor  # in the embedding tables
    category_row: Tensor


class States(NamedTuple):
    identity: Tensor  # [B, 2, N]
    category: Tensor  # [B, 2, N]
    taste: Tensor  # [B, 2, E] each sequence's mean embedding
    traits: Tensor  # [B, 2, T] the sum of each sequence's
    first_layer: Tensor  # [B, 2H] the state's part of it
    baseline: Tensor  # [B, OUTPUTS] from the state-only head

    def take(self, index: Tensor) -> "States":
        return States(*(field.index_select(0, index) for field in self))


class Candidates(NamedTuple):
    """Leading dimensions are [B, K], or [1, K] for candidates that all states share."""

    identity: Tensor
    category: Tensor
    embedding: Tensor  # [..., E]
    traits: Tensor  # [..., T]
    first_layer: Tensor  # [..., 2H] the item's part of it
    baseline: Tensor  # [..., OUTPUTS] from its counted rates

    def take(self, index: Tensor) -> "Candidates":
        return Candidates(*(field.index_select(1, index) for field in self))


class Network(nn.Module):
    """A GRU for each sequence, a layer for each with the candidate, then joint layers."""

    recency: Tensor
    reach: Tensor
    list_size: Tensor
    item_say: Tensor
    rates_say: Tensor
    state_say: Tensor

    def __init__(self, hyperparameters: Hyperparameters) -> None:
        super().__init__()
        self.hyperparameters = h = hyperparameters
        self.is_factored = h.network == "factored"
        self.highest_q = max(h.click_reward, h.order_reward) / (1 - h.discount)
        embedding, hidden = h.embedding_size, h.hidden_size

        self.items = nn.Embedding(h.embedded_items + 1, embedding, padding_idx=0)
        self.categories = nn.Embedding(h.embedded_categories + 1, embedding, padding_idx=0)
        self.traits = TraitTables(h.embedded_items, h.embedded_categories)
        self.grus = TwinGru(embedding) if h.use_gru else None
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

        age = torch.arange(h.history_length - 1, -1, -1)
        recency = torch.tensor(RECENCIES) ** age[:, None]  # [N, recencies]
        self.register_buffer("recency", recency, persistent=False)
        # Which half of the first layer each sequence feeds: its own, or both.
        reach = torch.eye(2) if h.separate_layers else torch.ones(2, 2)
        self.register_buffer("reach", reach.repeat_interleave(hidden, 0), persistent=False)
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
        self.prior[RATES] = torch.logit(value / self.highest_q, eps=1e-6)

    def encode_states(self, history: Items, fold: Tensor | None = None) -> States:
        """`history` is [B, 2, N]: the clicked sequence and the skipped, padded on the left.

        In training, `fold` is [B]: the fold of traits that was fitted without each user.
        """
        if not self.hyperparameters.use_skips:
            keep = torch.tensor([[1], [0]], device=history.identity.device)
            history = Items(*(field * keep for field in history))
        embedded = self._embed(history)  # [B, 2, N, E]
        filled = (history.identity != 0).sum(2, keepdim=True).clamp(min=1)
        taste = embedded.sum(2) / filled  # [B, 2, E]
        summary = (self.grus(embedded) if self.grus else taste).flatten(1)  # [B, 2E]
        first_layer = nn.functional.linear(
            summary, self._separated(self.from_state), self.from_state.bias
        )
        # An absent category must match nothing, not even another absent one.
        category = history.category.masked_fill(history.category == 0, -1)
        prior = torch.cat([self.prior, self.prior[RATES:]])
        baseline = prior + self.state_head(summary) @ self.state_say
        traits = within(self.traits(history.item_row, history.category_row).sum(2), fold)
        return States(history.identity, category, taste, traits, first_layer, baseline)

    def encode_candidates(self, items: Items, rates: Tensor) -> Candidates:
        """`items` is [B or 1, K] and `rates` [B or 1, K, RATES]."""
        rates = rates * self.is_factored
        embedding = self._embed(items)
        first_layer = self.from_item(torch.cat([embedding, rates], dim=-1))
        baseline = rates @ (self.trust_in_rates * self.rates_say)
        traits = self.traits(items.item_row, items.category_row)
        return Candidates(items.identity, items.category, embedding, traits, first_layer, baseline)

    def forward(self, states: States, candidates: Candidates) -> Tensor:
        """The outputs for every pair, [B, K, OUTPUTS]; `q` turns them into Q values."""
        first_layer = states.first_layer[:, None] + candidates.first_layer  # [B, K, 2H]
        if not self.is_factored:
            return self._joint_layers(first_layer)
        matches = self._matches(states, candidates)
        first_layer += nn.functional.linear(matches, self._separated(self.from_matches))
        advantage = self._joint_layers(first_layer) + MATCH_GAIN * self.match_head(matches)
        baseline = states.baseline[:, None] + candidates.baseline
        return torch.addcmul(baseline, advantage, self.item_say)

    def reward(self, outputs: Tensor) -> Tensor:
        """The immediate part of Q. The plain network has one output for the whole."""
        if not self.is_factored:
            return outputs[..., 0]
        h = self.hyperparameters
        click, order = outputs[..., CLICKS].sigmoid(), outputs[..., ORDERS].sigmoid()
        return click * (h.click_reward + order * (h.order_reward - h.click_reward))

    def q(self, outputs: Tensor) -> Tensor:
        """The expected reward of this impression and, discounted, of the rest of the visit.

        Where lists are longer than one, it is that of one place in a list of items like this one.
        """
        if not self.is_factored:
            return outputs[..., 0]
        odds = outputs.movedim(-1, 0).contiguous()
        chance = odds.sigmoid()
        click = chance[CLICKS].clamp(1e-6, 1 - 1e-6)
        any_click = -torch.expm1(self.list_size * torch.log1p(-click))
        clicks_if_any = self.list_size * click / any_click
        stay = torch.lerp(odds[STAYS_AFTER_SKIP], odds[STAYS_AFTER_CLICK], clicks_if_any).sigmoid()
        if_clicked = stay * chance[VALUE_AFTER_CLICK]
        if_skipped = chance[STAYS_AFTER_SKIP] * chance[VALUE_AFTER_SKIP]
        future = torch.lerp(if_skipped, if_clicked, any_click)
        return self.reward(outputs).add(
            future, alpha=self.hyperparameters.discount * self.highest_q
        )

    def score(self, states: States, candidates: Candidates) -> Tensor:
        """Q for every pair, [B, K]."""
        return self.q(self(states, candidates))

    def _embed(self, items: Items) -> Tensor:
        """An item is its category plus what sets it apart, so a new one starts in its category."""
        own = self.items(items.item_row)
        embedding: Tensor = self.categories(items.category_row).add(own, alpha=ITEM_GAIN)
        return embedding

    def _separated(self, layer: nn.Linear) -> Tensor:
        """The weights of a layer whose inputs are the clicked half, then the skipped half."""
        return (layer.weight.view(layer.out_features, 2, -1) * self.reach[:, :, None]).flatten(1)

    def _joint_layers(self, first_layer: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.joint(first_layer.relu_()).relu_())
        return outputs

    def _matches(self, states: States, candidates: Candidates) -> Tensor:
        """How each sequence holds the candidate, its category and its like: [B, K, 2 * MATCHES]."""

        def weighed(history: Tensor, candidate: Tensor) -> Tensor:
            same = history[:, None] == candidate[:, :, None, None]  # [B, K, 2, N]
            return (same.float() @ self.recency).log1p_()

        likeness = candidates.embedding @ states.taste.mT  # [B, K, 2]
        kinship = TRAIT_GAIN * candidates.traits @ states.traits.mT  # [B, K, 2]
        same_item = weighed(states.identity, candidates.identity)
        same_category = weighed(states.category, candidates.category)
        alike = torch.stack([likeness, kinship], dim=-1)
        return torch.cat([same_item, same_category, alike], dim=-1).flatten(2)
