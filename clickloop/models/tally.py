"""Turn attribution's changes into changes of counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from clickloop.clock import MINUTE
from clickloop.decisions import source_of
from clickloop.models.attribution import Changes
from clickloop.models.buckets import Source, delay_bin
from clickloop.models.history import Feedback, Showing
from clickloop.models.rulebook import Rulebook
from clickloop.settings import Rules


class Cohort(NamedTuple):
    """Impressions that are counted together."""

    slot: str
    edition: int
    minute: int


class Tally:
    """An impression is a failure at once, and a credited outcome turns it into a success."""

    def __init__(self) -> None:
        self.shown: list[str] = []
        self.withdrawn: list[str] = []
        self.successes: Counter[str] = Counter()  # negative where a credit has moved away
        self.delays: Counter[int] = Counter()
        # Of clickloop's own decisions: by source, group of users, and whether they succeeded.
        self.by_source: Counter[tuple[Source, int, bool]] = Counter()

    def failures(self) -> Counter[str]:
        failures = Counter(self.shown)
        failures.subtract(self.withdrawn)
        failures.subtract(self.successes)
        return failures

    def count_shown(self, showing: Showing, group: int, sign: int) -> None:
        (self.shown if sign > 0 else self.withdrawn).extend(showing.items)
        if source := source_of(showing.decision):
            self.by_source[source, group, False] += sign * len(showing.items)

    def count_feedback(
        self, showing: Showing, feedback: dict[int, Feedback], rules: Rules, group: int, sign: int
    ) -> None:
        for index, each in feedback.items():
            if (succeeded := success_time(each, rules)) is not None:
                self.successes[showing.items[index]] += sign
                self.delays[delay_bin(succeeded - showing.ts)] += sign
                if source := source_of(showing.decision):
                    self.by_source[source, group, True] += sign
                    self.by_source[source, group, False] -= sign


def tally(changes: Iterable[tuple[int, Changes]], rulebook: Rulebook) -> dict[Cohort, Tally]:
    """Each user's changes come with that user's group."""
    tallies: defaultdict[tuple[str, int, int], Tally] = defaultdict(Tally)
    resets = rulebook.resets

    def tally_of(showing: Showing) -> Tally:
        if resets and showing.arrived <= resets.get(showing.slot, -1):
            return Tally()
        return tallies[showing.slot, showing.edition, showing.ts // MINUTE]

    for group, change in changes:
        for showing in change.added:
            if showing.shown:
                tally_of(showing).count_shown(showing, group, 1)
        for showing, before in change.amended:
            counts, rules = tally_of(showing), rulebook.rules(showing.slot, showing.edition)
            counts.count_feedback(showing, before, rules, group, -1)
            counts.count_feedback(showing, showing.feedback, rules, group, 1)
        for showing in change.withdrawn:
            counts, rules = tally_of(showing), rulebook.rules(showing.slot, showing.edition)
            counts.count_shown(showing, group, -1)
            counts.count_feedback(showing, showing.feedback, rules, group, -1)
    return {Cohort(*cohort): counts for cohort, counts in tallies.items()}


def success_time(feedback: Feedback, rules: Rules) -> int | None:
    return feedback.clicked_at if rules.success == "click" else feedback.ordered_at
