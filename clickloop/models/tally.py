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
    source: Source | None


class Tally:
    """An impression is a failure at once, and a credited outcome turns it into a success."""

    def __init__(self) -> None:
        self.shown: list[str] = []
        self.successes: Counter[str] = Counter()  # negative where a credit has moved away
        self.delays: Counter[int] = Counter()

    def failures(self) -> Counter[str]:
        failures = Counter(self.shown)
        failures.subtract(self.successes)
        return failures


def tally(
    changes: Iterable[Changes], rulebook: Rulebook, resets: dict[str, int]
) -> dict[Cohort, Tally]:
    """Impressions that arrived by their slot's time in `resets` are left out."""
    tallies: defaultdict[tuple[str, int, int, Source | None], Tally] = defaultdict(Tally)

    def tally_of(showing: Showing) -> Tally:
        if resets and showing.arrived <= resets.get(showing.slot, -1):
            return Tally()
        minute = showing.ts // MINUTE
        return tallies[showing.slot, showing.edition, minute, source_of(showing.decision)]

    for change in changes:
        for showing in change.added:
            if showing.shown:
                tally_of(showing).shown.extend(showing.items)
        for showing, before in change.amended:
            counts, rules = tally_of(showing), rulebook.rules(showing.slot, showing.edition)
            for sign, feedback in (-1, before), (1, showing.feedback):
                for index, each in feedback.items():
                    if (succeeded := success_time(each, rules)) is not None:
                        counts.successes[showing.items[index]] += sign
                        counts.delays[delay_bin(succeeded - showing.ts)] += sign
    return {Cohort(*cohort): counts for cohort, counts in tallies.items()}


def success_time(feedback: Feedback, rules: Rules) -> int | None:
    return feedback.clicked_at if rules.success == "click" else feedback.ordered_at
