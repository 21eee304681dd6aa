"""Join one user's new events with their open ones, and say what changed.

This is the only place where events become successes, failures, clicks and skips. Both workers
and the offline tools go through `attribute`.
"""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from clickloop.clock import MINUTE
from clickloop.events import DEFAULT_SLOT, Event
from clickloop.models.history import Feedback, Showing
from clickloop.models.ledger import NEVER, Ledger, Outcome, Place, blank, open_until
from clickloop.models.matching import EARLY, rematch
from clickloop.models.repeats import repeats
from clickloop.models.rulebook import Rulebook
from clickloop.settings import Limits

_LARGE = 500  # open events
_ITEMS = attrgetter("items")


class Changes(Struct, gc=False):
    """What `attribute` did to one ledger. Showings with `shown` false only enter histories."""

    ledger: Ledger  # as it is now
    added: list[Showing] = []  # each item is a skip until amended, below or in a later call
    amended: list[tuple[Showing, dict[int, Feedback]]] = []  # with the feedback that it had
    withdrawn: list[Showing] = []  # as counted so far; without its repeats, each is added anew
    closed: list[Showing] = []  # final, and gone from the ledger
    unmatched: list[str] = []  # a reason for each outcome that closed without credit
    duplicates: list[Event] = []
    over_limit: list[Event] = []


def attribute(
    ledger: Ledger,
    events: Iterable[Event],
    rulebook: Rulebook,
    limits: Limits,
    horizon: int = 0,
    erasures: Sequence[int] = (),
) -> Changes:
    """Add one user's stamped events to their ledger, in any order and any batches.

    `horizon` is an arrival time before which no event is still to come; what cannot change any
    more is closed. Events that arrived by a time in `erasures` are forgotten once a later one
    comes.
    """
    join = _Join(ledger, rulebook, limits, horizon)
    for event in events:
        if erasures and (passed := [each for each in erasures if each < event.arrived]):
            join.forget(max(passed))
            erasures = [each for each in erasures if each >= event.arrived]
        join.add(event)
    if ledger.outcomes:
        join.credit()
    return join.changes


def remember_keys(ledger: Ledger, events: Iterable[Event], rulebook: Rulebook) -> None:
    """Note erased events without their content, so that a repeat is still a repeat."""
    known = ledger.keys()
    for event in events:
        if event.key not in known:
            known.add(event.key)
            ledger.showings.append(blank(event.key, event.arrived))
            ledger.due = min(ledger.due, open_until(ledger.showings[-1], rulebook))


class _Join:
    def __init__(self, ledger: Ledger, rulebook: Rulebook, limits: Limits, horizon: int) -> None:
        self.changes = Changes(ledger)
        self._ledger = ledger
        self._rulebook = rulebook
        self._limits = limits
        self._horizon = horizon
        self._earliest = NEVER  # event time of what was added and is not yet credited
        self._keys: set[int] = set()
        self._impressions = 0
        self._swept = 0  # the latest reset whose slot has been dropped
        if ledger.showings or ledger.outcomes:
            self._close(horizon)

    def add(self, event: Event) -> None:
        if event.key in self._keys or self._is_full(event):
            self._make_room(event.arrived)
            if event.key in self._keys:
                self.changes.duplicates.append(event)
                return
            if self._is_full(event):
                self.changes.over_limit.append(event)
                return

        self._keys.add(event.key)
        if event.ts < self._earliest:
            self._earliest = event.ts
        if event.type == "impression":
            self._add_showing(event)
        else:
            self._add_outcomes(event)

    def credit(self) -> None:
        """Match again every open outcome that the added events can bear on."""
        since, self._earliest = self._earliest - EARLY, NEVER
        outcomes, stood_in, touched = [], [], []
        for outcome in self._ledger.outcomes:
            if outcome.ts >= since and outcome.open_until(self._rulebook) >= self._horizon:
                outcomes.append(outcome)
                stood_in.append(outcome.stands_in)
                touched += outcome.places
        if not outcomes:
            return
        rematch(self._ledger, outcomes, self._rulebook)
        for index, outcome in enumerate(outcomes):
            touched += outcome.places
            if outcome.stands_in != stood_in[index]:
                self.changes.added.append(outcome.stand_in())
        self._amend(touched)

    def forget(self, until: int) -> None:
        self.credit()
        self._ledger.forget(until)

    def _make_room(self, arrived: int) -> None:
        """Before an event is turned away, clear out what no longer stands in its way."""
        # What a reset has forgotten may be sent again, and then counts.
        resets = {s: at for s, at in self._rulebook.resets.items() if self._swept < at < arrived}
        # The horizon trails while a worker catches up, which must not change the verdict. A
        # bot's ledger is closed only by the minute, as each closing takes a pass over it.
        horizon = arrived // MINUTE * MINUTE if len(self._keys) > _LARGE else arrived
        if resets or self._ledger.due < horizon:
            self.credit()
            for slot, reset_at in resets.items():
                self._ledger.drop_slot(slot, reset_at)
                self._swept = max(self._swept, reset_at)
            self._close(horizon)

    def _add_showing(self, event: Event) -> None:
        slot = event.slot or DEFAULT_SLOT
        edition = self._rulebook.edition_at(slot, event.arrived)
        showing = Showing(
            event.key,
            event.ts,
            slot,
            event.items,
            {},
            event.decision,
            event.position,
            event.arrived,
            edition,
        )
        self._impressions += len(event.items)
        self._ledger.showings.append(showing)
        if (until := open_until(showing, self._rulebook)) < self._ledger.due:
            self._ledger.due = until
        self.changes.added.append(showing)
        if event.merge_within:
            showing.merge_within = event.merge_within
            for repeating, items in repeats(
                showing, self._ledger.showings, self._rulebook.lateness(edition)
            ):
                self._take_out(repeating, items)

    def _take_out(self, showing: Showing, items: set[str]) -> None:
        """Its outcomes are no older than the event that it repeats, so they are matched again."""
        changes = self.changes
        counted = next((was for each, was in changes.amended if each is showing), showing.feedback)
        changes.amended = [entry for entry in changes.amended if entry[0] is not showing]
        if not any(each is showing for each in reversed(changes.added)):
            changes.withdrawn.append(replace(showing, feedback=counted))
            changes.added.append(showing)
        showing.items = [item for item in showing.items if item not in items]
        showing.repeats, showing.feedback = (*showing.repeats, *sorted(items)), {}

    def _add_outcomes(self, event: Event) -> None:
        items: Iterable[str | None] = dict.fromkeys(event.items) or [None]
        is_order = event.type == "order"
        for index, item in enumerate(items):
            key = event.key ^ index
            outcome = Outcome(
                key, event.ts, event.arrived, is_order, item, event.slot, event.decision
            )
            self._ledger.outcomes.append(outcome)
        if (until := outcome.open_until(self._rulebook)) < self._ledger.due:
            self._ledger.due = until

    def _amend(self, places: list[Place]) -> None:
        """Derive the feedback of those places' showings from the outcomes credited to them."""
        feedback: dict[int, dict[int, Feedback]] = {key: {} for key, _ in places}
        for outcome in self._ledger.outcomes:
            for key, index in outcome.places:
                if key in feedback:
                    feedback[key][index] = _with(feedback[key].get(index), outcome)
        amended = self.changes.amended
        noted = {id(showing) for showing, _ in amended} if amended else ()
        for showing in self._ledger.showings:
            if showing.key in feedback and feedback[showing.key] != showing.feedback:
                if id(showing) not in noted:
                    amended.append((showing, showing.feedback))
                showing.feedback = feedback[showing.key]

    def _close(self, horizon: int) -> None:
        if horizon > self._horizon:
            self._horizon = horizon
        if self._ledger.due < horizon:
            closed = self._ledger.close(horizon, self._rulebook)
            self.changes.closed += closed.showings
            self.changes.closed += [each.stand_in() for each in closed.outcomes if each.stands_in]
            self.changes.unmatched += [each.miss for each in closed.outcomes if each.miss]
        self._keys = self._ledger.keys()
        self._impressions = sum(map(len, map(_ITEMS, self._ledger.showings)))

    def _is_full(self, event: Event) -> bool:
        held = len(self._ledger.showings) + len(self._ledger.outcomes)
        shown = len(event.items) if event.type == "impression" else 0
        return (
            held >= self._limits.user_events
            or self._impressions + shown > self._limits.user_impressions
        )


def _with(feedback: Feedback | None, outcome: Outcome) -> Feedback:
    clicked_at = min(feedback.clicked_at, outcome.ts) if feedback else outcome.ts
    ordered_at = feedback.ordered_at if feedback else None
    if outcome.is_order:
        ordered_at = min(ordered_at or NEVER, outcome.ts)
    return Feedback(clicked_at, ordered_at)
