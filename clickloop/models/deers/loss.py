"""What one update minimises: a temporal-difference term and a pairwise term."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from clickloop.models.deers.batches import Batch
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.network import Network
from clickloop.models.deers.q_function import VALUE_AFTER_CLICK, VALUE_AFTER_SKIP
from clickloop.models.deers.rates import CLICKS, ORDERS, STAYS_AFTER_CLICK, STAYS_AFTER_SKIP
from clickloop.models.deers.steps import GOES_ON, OPEN, ORDER, SKIP


def loss_of(network: Network, batch: Batch) -> Tensor:
    h = network.hyperparameters
    states = network.encode_states(batch.history, batch.fold)
    if len(batch.owner) > len(batch.size):  # some lists hold several impressions
        states = states.take(batch.owner, network.ops)
    outputs = network(states, network.encode_candidates(batch.items, batch.rates))
    # Feedback says which item pays more now, not later. So where Q is factored, the pairwise term
    # moves only its immediate part; otherwise it would teach that bait keeps customers.
    own, competitor = network.reward(outputs).unbind(1)  # [I] each
    if network.is_factored:
        error = _factored_error(outputs[..., 0], batch, h.highest_q)
    else:
        error = _squared_error(own, batch, h)
    return (error + h.pairwise_weight * pairwise_term(own - competitor, batch.lead, h)).mean()


def pairwise_term(gap: Tensor, lead: Tensor, h: Hyperparameters) -> Tensor:
    """Pushes an item's Q away from its competitor's; when signed, only in the right direction."""
    gap = gap / h.click_reward
    term = torch.sigmoid(-lead * gap) if h.pairwise == "signed" else -gap.square()
    return term * lead.abs()


def _squared_error(q: Tensor, batch: Batch, h: Hyperparameters) -> Tensor:
    reward = q.new_tensor([0, h.click_reward, h.order_reward])[batch.feedback]
    target = reward + h.discount * batch.next_value
    return batch.valued * (q - target).square()


def _factored_error(outputs: Tensor, batch: Batch, highest_q: float) -> Tensor:
    """The same Bellman target, with each factor fitted to the impressions that bear on it."""
    odds = outputs.unbind()
    clicked, ordered = (batch.feedback != SKIP).float(), (batch.feedback == ORDER).float()
    error = _surprise(odds[CLICKS], clicked) + clicked * _surprise(odds[ORDERS], ordered)

    # A list goes on or ends as a whole. Each of its clicks shifts the odds of that.
    size = batch.size[batch.owner]
    shift = odds[STAYS_AFTER_CLICK] - odds[STAYS_AFTER_SKIP]
    parts = odds[STAYS_AFTER_SKIP] / size + clicked * shift
    stay = torch.zeros_like(batch.size).index_add(0, batch.owner, parts)  # [B]
    stay_error = (batch.sequel != OPEN) * _surprise(stay, (batch.sequel == GOES_ON).float())
    error = error + stay_error[batch.owner] / size.sqrt()

    # Dividing by the usual value makes this part count as much where clicks are rare.
    value = torch.lerp(odds[VALUE_AFTER_SKIP], odds[VALUE_AFTER_CLICK], clicked)
    target = (batch.next_value / highest_q).clamp(0, 1)
    return error + batch.valued * _surprise(value, target) / target.mean().clamp(min=1e-4)


def _surprise(log_odds: Tensor, target: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(log_odds, target, reduction="none")
