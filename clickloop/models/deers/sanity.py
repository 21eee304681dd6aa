"""Whether a model may be published. How it ranks clicks is not asked: that would favour bait."""

from torch import Tensor

from clickloop.models.deers.network import Network

SLACK = 0.1  # of the highest Q: an unbounded output strays a little past the true range
LEAST_SPREAD = 1e-6  # of a click's reward


def flaw_of(network: Network, q: Tensor, items_differ: bool) -> str | None:
    """`q` is [states, items], from a sample of the replay buffer."""
    if not all(tensor.isfinite().all() for tensor in (q, *network.parameters())):
        return "weights or Q values are not finite"
    low, high, highest = float(q.min()), float(q.max()), network.hyperparameters.highest_q
    if low < -SLACK * highest or high > (1 + SLACK) * highest:
        return f"Q runs from {low:.3g} to {high:.3g}, but the rewards allow 0 to {highest:.3g}"
    spread = float((q.amax(1) - q.amin(1)).max())
    if items_differ and spread < LEAST_SPREAD * network.hyperparameters.click_reward:
        return "collapsed: every item has the same Q"
    return None
