"""Turn attribution's changes into changes of counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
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
        self.successes: Counter[str] = Counter()  # negative where a credit has moved away
        self.delays: Counter[int] = Counter()
        # Of clickloop's own decisions: by source, group of users, and whether they succeeded.
        self.by_source: Counter[tuple[Source, int, bool]] = Counter()

    def failures(self) -> Counter[str]:
        failures = Counter(self.shown)
        failures.subtract(self.successes)
        return failures


def tally(
    changes: Iterable[tuple[int, Changes]], rulebook: Rulebook, resets: dict[str, int]
) -> dict[Cohort, Tally]:
    """Each user's changes come with that user's group.

    Impressions that arrived by their slot's time in `resets` are left out.
    """
    tallies: defaultdict[tuple[str, int, int], Tally] = defaultdict(Tally)

    def tally_of(showing: Showing) -> Tally:
        if resets and showing.arrived <= resets.get(showing.slot, -1):
            return Tally()
        return tallies[showing.slot, showing.edition, showing.ts // MINUTE]

    for group, change in changes:
        for showing in change.added:
            if showing.shown:
                counts = tally_of(showing)
                counts.shown += showing.items
                if source := source_of(showing.decision):
                    counts.by_source[source, group, False] += len(showing.items)
        for showing, before in change.amended:
            counts, rules = tally_of(showing), rulebook.rules(showing.slot, showing.edition)
            source = source_of(showing.decision)
            for sign, item, delay in _moved_successes(showing, before, rules):
                counts.successes[item] += sign
                counts.delays[delay_bin(delay)] += sign
                if source:
                    counts.by_source[source, group, True] += sign
                    counts.by_source[source, group, False] -= sign
    return {Cohort(*cohort): counts for cohort, counts in tallies.items()}


def success_time(feedback: Feedback, rules: Rules) -> int | None:
    return feedback.clicked_at if rules.success == "click" else feedback.ordered_at


def _moved_successes(
    showing: Showing, before: dict[int, Feedback], rules: Rules
) -> Iterator[tuple[int, str, int]]:
    """-1 for each success that the showing had and 1 for each that it has, with item and delay."""
    for sign, feedback in (-1, before), (1, showing.feedback):
        for index, each in feedback.items():
            if (succeeded := success_time(each, rules)) is not None:
                yield sign, showing.items[index], succeeded - showing.ts
