"""What one update minimises: a temporal-difference term and a pairwise term."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from clickloop.models.deers.batches import Batch
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.network import Network
from clickloop.models.deers.rates import STAYS_AFTER_CLICK, STAYS_AFTER_SKIP


def loss_of(network: Network, batch: Batch) -> Tensor:
    h = network.hyperparameters
    states = network.encode_states(batch.history).take(batch.owner)
    outputs = network(states, network.encode_candidates(batch.items, batch.rates))
    q, competitor_q = network.q(outputs).unbind(1)  # [I] each
    if network.is_factored:
        error = _factored_error(outputs[:, 0], batch, network.highest_value)
    else:
        error = _squared_error(q, batch, h)
    return (error + h.pairwise_weight * pairwise_term(q - competitor_q, batch.lead, h)).mean()


def pairwise_term(gap: Tensor, lead: Tensor, h: Hyperparameters) -> Tensor:
    """Pushes an item's Q away from its competitor's; when signed, only in the right direction."""
    gap = gap / h.click_reward
    term = torch.sigmoid(-lead * gap) if h.pairwise == "signed" else -gap.square()
    return term * lead.abs()


def _squared_error(q: Tensor, batch: Batch, h: Hyperparameters) -> Tensor:
    reward = q.new_tensor([0, h.click_reward, h.order_reward])[batch.feedback]
    target = reward + h.discount * batch.next_value
    return batch.valued * (q - target).square()


def _factored_error(outputs: Tensor, batch: Batch, highest_value: float) -> Tensor:
    """The same Bellman target, with each factor fitted to the impressions that bear on it."""
    valued = batch.trials[:, [STAYS_AFTER_CLICK, STAYS_AFTER_SKIP]] * batch.valued[:, None]
    value = (batch.next_value / highest_value).clamp(0, 1)[:, None].expand_as(valued)
    # Dividing by the usual value makes this part count as much where clicks are rare.
    usual_value = value.mean().clamp(min=1e-4)
    return binary_cross_entropy_with_logits(
        outputs,
        target=torch.cat([batch.successes, value], dim=1),
        weight=torch.cat([batch.trials, valued / usual_value], dim=1),
        reduction="none",
    ).sum(1)
