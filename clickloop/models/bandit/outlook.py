"""The slow-moving part of the default rule, for learning after every single impression."""

from clickloop.models.bandit.changes import SPACING, ImmediateChanges
from clickloop.models.bandit.evidence import Floats
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.prior import pooled_prior
from clickloop.models.bandit.recheck import recheck_share
from clickloop.models.bandit.rule import default_scores
from clickloop.models.bandit.scores import LogisticScores


class Outlook:
    """The prior, the changes of rate and the recheck's share, as of the last `refresh`.

    Items are on the last axis. Outcomes come at once, so nothing is ever pending.
    """

    def __init__(self, options: BanditOptions) -> None:
        self.stale_at = 0  # the traffic at which to refresh
        self._options = options
        self._changes = ImmediateChanges()

    def refresh(self, traffic: int, successes: Floats, trials: Floats) -> None:
        items = trials.shape[-1]
        self.old_successes, self.old_trials = self._changes.set_aside(traffic, successes, trials)
        self.prior = pooled_prior(successes - self.old_successes, trials - self.old_trials)
        self.recheck = recheck_share(self._options.recheck, traffic, successes)
        self.stale_at = traffic + min(1 + traffic // 20, max(2 * SPACING, items))

    def scores(self, traffic: int, successes: Floats, trials: Floats) -> LogisticScores:
        current = successes - self.old_successes, trials - self.old_trials
        return default_scores(self.prior, *current, traffic)
