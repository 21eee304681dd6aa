"""Cut a log in two by time: trails to train on, and later lists to rank."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from clickloop.errors import BadInput
from clickloop.events import Event
from clickloop.models.attribution import attribute
from clickloop.models.deers.arrays import Flags
from clickloop.models.deers.steps import GOES_ON, NO_ITEM, SKIP, Numbering, steps_of
from clickloop.models.history import Feedback, History, Showing
from clickloop.models.ledger import Ledger
from clickloop.models.rulebook import Edition, Rulebook
from clickloop.models.trail import Trail
from clickloop.settings import Limits, Settings

TRAINING_SHARE = 0.7
# The limits bound what is open at one time, and here a whole log is open at once.
_NO_LIMITS = Limits(user_events=2**62, user_impressions=2**62)


class Case(NamedTuple):
    """One list to rank, or the single impressions of one visit, and the history at its start."""

    clicked: list[str]
    skipped: list[str]
    items: list[str]  # distinct
    relevant: Flags  # clicked or ordered


class Split(NamedTuple):
    training: list[Trail]  # as they stood at `cutoff`
    cutoff: int
    visit_gap: int
    cases: list[Case]  # those with both a click and a skip


def attributed(events: Iterable[Event], slot: str, settings: Settings) -> list[list[Showing]]:
    """Each user's showings in the slot, in time order, from stamped events."""
    by_user: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        by_user[event.user].append(event)
    rulebook = Rulebook(Edition.of(settings))
    users = []
    for _, own in sorted(by_user.items()):
        ledger = Ledger()
        attribute(ledger, own, rulebook, _NO_LIMITS)
        if showings := sorted(ledger.in_slot(slot), key=lambda s: (s.ts, s.position, s.key)):
            users.append(showings)
    return users


def split_by_time(users: Sequence[list[Showing]], visit_gap: int, history_length: int) -> Split:
    """Raises BadInput if there is nothing to rank."""
    times = sorted(showing.ts for showings in users for showing in showings if showing.shown)
    if not times:
        raise BadInput("there are no impressions to evaluate on")
    cutoff = times[int(len(times) * TRAINING_SHARE)]
    cases = [
        case
        for showings in users
        if showings[-1].ts >= cutoff
        for case in _cases(showings, cutoff, visit_gap, history_length)
        if case.relevant.any() and not case.relevant.all()
    ]
    if not cases:
        raise BadInput("nothing to rank: no later list or visit has both a click and a skip")
    training = [
        Trail(History(), earlier, arrived=earlier[-1].ts)
        for showings in users
        if (earlier := known_before(showings, cutoff))
    ]
    return Split(training, cutoff, visit_gap, cases)


def known_before(showings: Iterable[Showing], time: int) -> list[Showing]:
    """The earlier showings, less the clicks and orders that were still to come."""

    def without_later_order(feedback: Feedback) -> Feedback:
        is_known = feedback.ordered_at is None or feedback.ordered_at < time
        return feedback if is_known else Feedback(feedback.clicked_at)

    return [
        replace(
            showing,
            feedback={
                index: without_later_order(feedback)
                for index, feedback in showing.feedback.items()
                if feedback.clicked_at < time
            },
        )
        for showing in showings
        if showing.ts < time
    ]


def _cases(showings: list[Showing], cutoff: int, visit_gap: int, length: int) -> Iterable[Case]:
    numbers = Numbering()
    steps = steps_of(Trail(History(), showings, 0), visit_gap, length, numbers)
    names = ["", *numbers]
    ends = np.cumsum(steps.size)

    def case_of(ranked: list[int]) -> Case:
        clicked, skipped = (
            [names[number] for number in sequence if number != NO_ITEM]
            for sequence in steps.state[ranked[0]].tolist()
        )
        relevant: dict[str, bool] = defaultdict(bool)
        for step in ranked:
            for at in range(ends[step] - steps.size[step], ends[step]):
                relevant[names[steps.item[at]]] |= steps.feedback[at] != SKIP
        return Case(clicked, skipped, list(relevant), np.array(list(relevant.values())))

    singles: list[int] = []
    for step in np.flatnonzero(steps.ts >= cutoff).tolist():
        if steps.size[step] > 1:
            yield case_of([step])
        else:
            singles.append(step)
        if singles and steps.sequel[step] != GOES_ON:
            yield case_of(singles)
            singles = []
