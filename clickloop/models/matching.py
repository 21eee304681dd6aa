"""Which impression an outcome is credited to. The answer depends on the set of events alone."""

from bisect import bisect_right, insort
from collections.abc import Collection
from operator import attrgetter

from msgspec import Struct

from clickloop.clock import SECOND
from clickloop.models.history import Showing
from clickloop.models.ledger import Ledger, Outcome, Place
from clickloop.models.rulebook import Rulebook

EARLY = 5 * SECOND  # how long before its impression a click may be stamped
_TIME = attrgetter("ts")

# The item, slot and decision that an outcome names. None matches any.
Query = tuple[str | None, str | None, str | None]


class Impression(Struct, order=True, gc=False):
    """Sorts by time; within a list the top is the latest."""

    ts: int
    height: int
    place: Place
    showing: Showing


class Click(Struct, order=True, gc=False):
    ts: int
    impression: Impression
    arrived: int


def rematch(ledger: Ledger, outcomes: list[Outcome], rulebook: Rulebook) -> None:
    """Credit `outcomes` afresh. The ledger's other outcomes keep their credit."""
    matcher = _Matcher(ledger, outcomes, rulebook)
    orders = []
    for outcome in outcomes:
        if outcome.is_order:
            outcome.clicked = None
            orders.append(outcome)
        elif found := matcher.clicked_impression(outcome):
            outcome.clicked, outcome.miss, outcome.stands_in = found.place, None, False
        else:
            outcome.clicked = None
            matcher.explain(outcome, [])
    if orders:
        showings = {showing.key: showing for showing in ledger.showings}
        for outcome in ledger.outcomes:
            if outcome.clicked and (showing := showings.get(outcome.clicked[0])):
                matcher.note_click(outcome, _impression(showing, outcome.clicked[1]))
        # In time order, as an order can imply the click that a later one follows.
        for order in sorted(orders, key=attrgetter("ts", "key")):
            matcher.credit_order(order)


class _Matcher:
    """A ledger's impressions and clicks, in time order under each query that they answer."""

    def __init__(self, ledger: Ledger, outcomes: list[Outcome], rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._impressions: dict[Query, list[Impression]] = {}
        self._clicks: dict[Query, list[Click]] = {}
        self._last_click_slots: dict[str, list[Click]] = {}
        items = {outcome.item for outcome in outcomes}
        for showing in ledger.showings:
            if not items.isdisjoint(showing.items):
                for index, item in enumerate(showing.items):
                    if item in items:
                        impression = _impression(showing, index)
                        for query in _queries(item, showing):
                            insort(self._impressions.setdefault(query, []), impression)

    def clicked_impression(self, click: Outcome) -> Impression | None:
        """The latest at or before the click within the window, else the earliest just after."""
        impressions = self._impressions.get((click.item, click.slot, click.decision), [])
        after = bisect_right(impressions, click.ts, key=_TIME)
        for index in range(after - 1, -1, -1):
            if click.ts - impressions[index].ts > self._rulebook.longest_window:
                break
            if self._in_window(click, impressions[index]):
                return impressions[index]
        for impression in impressions[after:]:
            if impression.ts - click.ts > EARLY:
                break
            if self._in_window(click, impression):
                return impression
        return None

    def note_click(self, outcome: Outcome, impression: Impression) -> None:
        showing, click = impression.showing, Click(outcome.ts, impression, outcome.arrived)
        for query in _queries(showing.items[impression.place[1]], showing):
            insort(self._clicks.setdefault(query, []), click)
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
            self.note_click(order, implied)
        order.ordered = sorted(impression.place for impression in by_slot.values())
        self.explain(order, by_slot)

    def explain(self, outcome: Outcome, credited_slots: Collection[str]) -> None:
        """Note why it has no credit, and whether it stands in for an impression of its slot."""
        outcome.miss = None if credited_slots else self._why_missed(outcome)
        is_named = bool(outcome.item and outcome.slot)
        outcome.stands_in = is_named and outcome.slot not in credited_slots

    def _why_missed(self, outcome: Outcome) -> str:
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
        for index in range(bisect_right(clicks, order.ts, key=_TIME) - 1, -1, -1):
            click = clicks[index]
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
        lateness = self._rulebook.lateness(showing.edition)
        return abs(outcome.arrived - arrived) <= window + lateness and outcome.ts - ts <= window


def _impression(showing: Showing, index: int) -> Impression:
    return Impression(showing.ts, -showing.position - index, (showing.key, index), showing)


def _queries(item: str, showing: Showing) -> list[Query]:
    queries: list[Query] = [(item, None, None), (item, showing.slot, None)]
    if showing.decision is not None:
        queries += (item, None, showing.decision), (item, showing.slot, showing.decision)
    return queries
