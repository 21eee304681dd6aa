"""One user's open events: those that a later event could still match, move or repeat."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from clickloop.models.history import Feedback, Showing
from clickloop.models.rulebook import Rulebook

NEVER = 2**62
_KEY = attrgetter("key")
Place = tuple[int, int]  # an impression: its showing's key, and its index there


class Outcome(Struct, array_like=True, gc=False):
    """A click or order of one item, and the impressions that it is credited to."""

    key: int
    ts: int
    arrived: int
    is_order: bool
    item: str | None
    slot: str | None
    decision: str | None
    clicked: Place | None = None
    ordered: list[Place] = []
    miss: str | None = None  # why it is credited nowhere
    stands_in: bool = False  # it names a slot and has no impression there

    @property
    def places(self) -> list[Place]:
        return self.ordered if self.is_order or self.clicked is None else [self.clicked]

    def stand_in(self) -> Showing:
        """How it appears in its slot's history: as a click while it has no impression there."""
        items = [self.item] if self.stands_in and self.item else []
        feedback = {0: Feedback(self.ts, self.ts if self.is_order else None)}
        slot = self.slot or ""
        return Showing(self.key, self.ts, slot, items, feedback, arrived=self.arrived, shown=False)

    def open_until(self, rulebook: Rulebook) -> int:
        """The last arrival time of an event that could bear on it."""
        return self.arrived + rulebook.wait(self.slot, self.is_order, self.clicked is not None)


class Ledger(Struct, array_like=True, gc=False):
    due: int = NEVER  # nothing closes before this arrival time
    showings: list[Showing] = []
    outcomes: list[Outcome] = []

    def __bool__(self) -> bool:
        return bool(self.showings or self.outcomes)

    def keys(self) -> set[int]:
        return {*map(_KEY, self.showings), *map(_KEY, self.outcomes)}

    def in_slot(self, slot: str, reset_at: int = 0) -> list[Showing]:
        """What the open events that arrived after `reset_at` add to that slot's history."""
        stand_ins = [outcome.stand_in() for outcome in self.outcomes if outcome.stands_in]
        return of_slot(self.showings + stand_ins, slot, reset_at)

    def close(self, horizon: int, rulebook: Rulebook) -> "Ledger":
        """Take out and return what no event arriving from `horizon` on can change.

        An impression stays while an outcome credited to it is open, and an outcome stays while
        its impression does, so the feedback of whatever is left can still be derived in full.
        """
        until = {showing.key: open_until(showing, rulebook) for showing in self.showings}
        for outcome in self.outcomes:
            for key, _ in outcome.places:
                if key in until:
                    until[key] = max(until[key], outcome.open_until(rulebook))

        closed = Ledger()
        showings, outcomes = self.showings, self.outcomes
        self.due, self.showings, self.outcomes = NEVER, [], []
        for showing in showings:
            holder = closed if until[showing.key] < horizon else self
            holder.showings.append(showing)
            holder.due = min(holder.due, until[showing.key])
        for outcome in outcomes:
            ends = [until.get(key, 0) for key, _ in outcome.places]
            end = max([outcome.open_until(rulebook), *ends])
            holder = closed if end < horizon else self
            holder.outcomes.append(outcome)
            holder.due = min(holder.due, end)
        return closed

    def drop_slot(self, slot: str, until: int) -> None:
        """Drop the slot's events that arrived by then, but no outcome that counts elsewhere."""
        gone = {each.key for each in self.showings if each.slot == slot and each.arrived <= until}

        def stays(outcome: Outcome) -> bool:
            keys = {key for key, _ in outcome.places}
            return bool(keys - gone) or not (
                keys or (outcome.slot == slot and outcome.arrived <= until)
            )

        self.showings = [each for each in self.showings if each.key not in gone]
        self.outcomes = list(filter(stays, self.outcomes))

    def forget(self, until: int) -> None:
        """Erase what arrived by then. Only the keys stay, so that a repeat is still a repeat."""
        events: list[Showing | Outcome] = [*self.showings, *self.outcomes]
        blanks = [blank(each.key, each.arrived) for each in events if each.arrived <= until]
        self.showings = blanks + [each for each in self.showings if each.arrived > until]
        self.outcomes = [each for each in self.outcomes if each.arrived > until]


def of_slot(showings: Iterable[Showing], slot: str, reset_at: int) -> list[Showing]:
    return [each for each in showings if each.slot == slot and each.arrived > reset_at]


def blank(key: int, arrived: int) -> Showing:
    """What is left of an erased event."""
    return Showing(key, 0, "", [], {}, arrived=arrived, shown=False)


def open_until(showing: Showing, rulebook: Rulebook) -> int:
    """The last arrival time of a click that could be credited to it."""
    return showing.arrived + rulebook.patience(showing.slot, showing.edition)
