"""Notice that an item's rate has changed, so that its counts from before can be set aside.

Running totals are remembered at checkpoints, densely for recent traffic and sparsely for old.
Each is a moment at which the rate may have changed, and a likelihood-ratio test says whether it
did. No verdict is final: a false alarm lapses as soon as further counts contradict it.
"""

import numpy as np

from clickloop.models.bandit.evidence import Floats, Indices

# The rows of `totals`, an array of shape (4, items).
SUCCESSES, SHOWN = 0, 1
PENDING = 2  # impressions whose outcomes are not due
UNSETTLED = 3  # those, and the ones shown so lately that even a prompt outcome may be on its way

CHECKPOINTS = 24
SPACING = 250  # the least traffic between two checkpoints
LEAST_TRAFFIC = 20_000  # with less, new counts outweigh the old ones soon enough
LEAST_CHANGE = 1.2  # ratio of the rates
FALL_EVIDENCE = 10.0  # log-likelihood ratios
RISE_EVIDENCE = 5.0  # lower, as a false rise draws the traffic that refutes it
DELAY_DOUBT = 1.5  # the truly unsettled are between none and this many times the estimate
MOST_CHANGES = 4


class Changes:
    """Checkpoints are placed by traffic, not by time, so the pace of the stream is no matter."""

    def __init__(self) -> None:
        self._traffic: list[float] = []  # oldest first
        self._totals: list[Floats] = []

    def is_checkpoint_due(self, traffic: float, items: int) -> bool:
        return not self._traffic or traffic - self._traffic[-1] >= max(SPACING, items)

    def remember(self, traffic: float, totals: Floats) -> None:
        """`traffic` is the slot's impressions so far, and grows from call to call.

        If items may be added later, the last of `totals` must be one without counts.
        """
        self._traffic.append(traffic)
        self._totals.append(totals)
        if len(self._traffic) > CHECKPOINTS:
            ages = traffic + SPACING - np.array(self._traffic)
            least_missed = 1 + int(np.argmin(ages[:-2] / ages[2:]))
            del self._traffic[least_missed], self._totals[least_missed]

    def outdated(self, traffic: float, totals: Floats, items: Indices) -> Floats:
        """The totals of `items` as of their last change, or zeros: (4, len(items))."""
        outdated = np.zeros((len(totals), len(items)))
        if traffic < LEAST_TRAFFIC or not self._totals:
            return outdated
        present = totals[:, items]
        checkpoints = np.stack([each.take(items, 1, mode="clip") for each in self._totals], 1)
        suspects = np.arange(len(items))
        for _ in range(MOST_CHANGES):  # look for a later change after each one found
            at = checkpoints[:, :, suspects]  # (4, checkpoints, suspects)
            evidence = _evidence(at - outdated[:, None, suspects], present[:, None, suspects] - at)
            changed = evidence.max(axis=0) > 0
            suspects = suspects[changed]
            if not len(suspects):
                break
            outdated[:, suspects] = checkpoints[:, evidence.argmax(axis=0)[changed], suspects]
        return outdated


class ImmediateChanges(Changes):
    """For callers that learn each outcome along with its impression."""

    def set_aside(self, traffic: float, successes: Floats, trials: Floats) -> tuple[Floats, Floats]:
        """The successes and trials from before each item's last change; any shape of items."""
        totals = np.zeros((4, successes.size))
        totals[SUCCESSES], totals[SHOWN] = successes.ravel(), trials.ravel()
        outdated = self.outdated(traffic, totals, np.arange(successes.size))
        if self.is_checkpoint_due(traffic, successes.shape[-1]):
            self.remember(traffic, totals)
        return outdated[SUCCESSES].reshape(trials.shape), outdated[SHOWN].reshape(trials.shape)


def due_counts(totals: Floats) -> tuple[Floats, Floats]:
    """Successes, and the impressions that have had time for theirs."""
    successes = np.maximum(totals[SUCCESSES], 0)
    return successes, np.maximum(totals[SHOWN] - totals[PENDING], successes)


def _evidence(before: Floats, after: Floats) -> Floats:
    """The log-likelihood ratio for a change between the two spans; zero where it is too low."""
    old, new = np.maximum(before[SUCCESSES], 0), np.maximum(after[SUCCESSES], 0)
    old_least, old_most = _trials_between(before)
    new_least, new_most = _trials_between(after)

    # A change must show however many outcomes are really on their way.
    fell = new * old_most * LEAST_CHANGE < old * new_least
    rose = new * old_least > old * new_most * LEAST_CHANGE
    old_trials, new_trials = (
        np.where(fell, old_most, old_least),
        np.where(fell, new_least, new_most),
    )
    ratio = _fit(old, old_trials) + _fit(new, new_trials) - _fit(old + new, old_trials + new_trials)
    convincing = (fell & (ratio > FALL_EVIDENCE)) | (rose & (ratio > RISE_EVIDENCE))
    return np.where(convincing & (before[SHOWN] > 0) & (after[SHOWN] > 0), ratio, 0.0)


def _trials_between(span: Floats) -> tuple[Floats, Floats]:
    shown, settled = span[SHOWN], span[SHOWN] - DELAY_DOUBT * span[UNSETTLED]
    successes = np.maximum(span[SUCCESSES], 0)
    least, most = np.minimum(shown, settled), np.maximum(shown, settled)
    return np.maximum(least, successes), np.maximum(most, successes)


def _fit(successes: Floats, trials: Floats) -> Floats:
    """The log-likelihood of the counts at their own rate."""
    failures = trials - successes
    tiny = 1e-9
    fit: Floats = (
        successes * np.log(successes + tiny)
        + failures * np.log(failures + tiny)
        - trials * np.log(trials + tiny)
    )
    return fit
