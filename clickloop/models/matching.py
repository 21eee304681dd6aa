"""Which impression an outcome is credited to. The answer depends on the set of events alone."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from clickloop.clock import SECOND
from clickloop.models.history import Showing
from clickloop.models.ledger import Ledger, Outcome, Place
from clickloop.models.rulebook import Rulebook

EARLY = 5 * SECOND  # how long before its impression a click may be stamped

# The item, slot and decision that an outcome names. None matches any.
Query = tuple[str | None, str | None, str | None]


class Impression(NamedTuple):
    """Sorts by time; within a list the top is the latest."""

    ts: int
    height: int
    place: Place
    showing: Showing


class Click(NamedTuple):
    ts: int
    impression: Impression
    arrived: int


_Timed = TypeVar("_Timed", Impression, Click)


def rematch(ledger: Ledger, outcomes: list[Outcome], rulebook: Rulebook) -> None:
    """Credit `outcomes` afresh. The ledger's other outcomes keep their credit."""
    matcher = _Matcher(ledger, {outcome.item for outcome in outcomes}, rulebook)
    orders = []
    for outcome in outcomes:
        if outcome.is_order:
            outcome.clicked = None
            orders.append(outcome)
        else:
            found = matcher.clicked_impression(outcome)
            outcome.clicked = found.place if found else None
    if orders:
        for outcome in ledger.outcomes:
            matcher.note_click(outcome)
        # In time order, as an order can imply the click that a later one follows.
        for order in sorted(orders, key=lambda order: (order.ts, order.key)):
            matcher.credit_order(order)
    for outcome in outcomes:
        slots = [matcher.showings[key].slot for key, _ in outcome.places]
        outcome.miss = None if slots else matcher.why_missed(outcome)
        outcome.stands_in = bool(outcome.item and outcome.slot and outcome.slot not in slots)


class _Matcher:
    """A ledger's impressions and clicks, in time order under each query that they answer."""

    def __init__(self, ledger: Ledger, items: set[str | None], rulebook: Rulebook) -> None:
        self.showings = {showing.key: showing for showing in ledger.showings}
        self._rulebook = rulebook
        self._impressions: defaultdict[Query, list[Impression]] = defaultdict(list)
        self._clicks: defaultdict[Query, list[Click]] = defaultdict(list)
        self._last_click_slots: dict[str, list[Click]] = {}
        for showing in ledger.showings:
            for index, item in enumerate(showing.items):
                if item in items:
                    impression = _impression(showing, index)
                    for query in _queries(item, showing):
                        insort(self._impressions[query], impression)

    def clicked_impression(self, click: Outcome) -> Impression | None:
        """The latest at or before the click within the window, else the earliest just after."""
        impressions = self._impressions.get((click.item, click.slot, click.decision), [])
        after = bisect_right(impressions, click.ts, key=_time)
        for impression in _latest_first(impressions, after):
            if click.ts - impression.ts > self._rulebook.longest_window:
                break
            if self._in_window(click, impression):
                return impression
        for impression in impressions[after:]:
            if impression.ts - click.ts > EARLY:
                break
            if self._in_window(click, impression):
                return impression
        return None

    def note_click(self, outcome: Outcome) -> None:
        if outcome.clicked is None or outcome.clicked[0] not in self.showings:
            return
        key, index = outcome.clicked
        showing = self.showings[key]
        click = Click(outcome.ts, _impression(showing, index), outcome.arrived)
        for query in _queries(showing.items[index], showing):
            insort(self._clicks[query], click)
        if self._rulebook.rules(showing.slot, showing.edition).credit == "last_click":
            insort(self._last_click_slots.setdefault(showing.slot, []), click)

    def credit_order(self, order: Outcome) -> None:
        """One impression of its item, and the last click of each last-click slot: one a slot."""
        by_slot: dict[str, Impression] = {}
        for slot, clicks in self._last_click_slots.items():
            if last := self._last_click(order, clicks):
                wanted = self._rulebook.rules(slot, last.showing.edition).order_items
                if not wanted or order.item in wanted:
                    by_slot[slot] = last

        clicks = self._clicks.get((order.item, order.slot, order.decision), [])
        if followed := self._last_click(order, clicks):
            by_slot.setdefault(followed.showing.slot, followed)
        elif (implied := self.clicked_impression(order)) and implied.showing.slot not in by_slot:
            by_slot[implied.showing.slot] = implied
            order.clicked = implied.place
            self.note_click(order)
        order.ordered = sorted(impression.place for impression in by_slot.values())

    def why_missed(self, outcome: Outcome) -> str:
        if (outcome.item, outcome.slot, outcome.decision) in self._impressions:
            return "outside_window"
        if (outcome.item, outcome.slot, None) in self._impressions:
            return "other_decision"
        if (outcome.item, None, None) in self._impressions:
            return "other_slot"
        return "no_impression"

    def _in_window(self, click: Outcome, impression: Impression) -> bool:
        showing = impression.showing
        window = self._rulebook.rules(showing.slot, showing.edition).window
        return self._within(window, showing, click, showing.ts, showing.arrived)

    def _last_click(self, order: Outcome, clicks: list[Click]) -> Impression | None:
        for click in _latest_first(clicks, bisect_right(clicks, order.ts, key=_time)):
            if order.ts - click.ts > self._rulebook.longest_order_window:
                break
            showing = click.impression.showing
            window = self._rulebook.rules(showing.slot, showing.edition).order_window
            if self._within(window, showing, order, click.ts, click.arrived):
                return click.impression
        return None

    def _within(
        self, window: int, showing: Showing, outcome: Outcome, ts: int, arrived: int
    ) -> bool:
        # Lateness is checked here, so that the answer does not depend on when ledgers are closed.
        in_time = abs(outcome.arrived - arrived) <= window + self._rulebook.lateness(
            showing.edition
        )
        return in_time and outcome.ts - ts <= window


def _impression(showing: Showing, index: int) -> Impression:
    return Impression(showing.ts, -showing.position - index, (showing.key, index), showing)


def _queries(item: str, showing: Showing) -> list[Query]:
    decisions = (None,) if showing.decision is None else (None, showing.decision)
    return [(item, slot, decision) for slot in (None, showing.slot) for decision in decisions]


def _time(entry: Impression | Click) -> int:
    return entry.ts


def _latest_first(entries: list[_Timed], end: int) -> Iterator[_Timed]:
    return (entries[index] for index in range(end - 1, -1, -1))
