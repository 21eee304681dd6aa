"""Counts and histories worked out from a whole set of events, the slow and obvious way.

It shares no code with clickloop. Events are dicts with an `id` and a `ts` in milliseconds.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

MINUTE = 60_000
DEFAULTS = {
    "success": "click",
    "credit": "item",
    "window": 30 * MINUTE,
    "order_window": 7 * 24 * 60 * MINUTE,
    "order_items": (),
}


@dataclass(eq=False)
class Impression:
    ts: int
    position: int
    item: str
    slot: str
    decision: str | None
    clicks: list[int] = field(default_factory=list)
    ordered: bool = False

    @property
    def order(self):
        return self.ts, -self.position, self.item


@dataclass
class Expected:
    counts: dict  # slot -> item -> (successes, failures)
    histories: dict  # (slot, user) -> {"clicked": [...], "skipped": [...]}
    impressions: dict  # (slot, user) -> [(ts, item, clicked)]


def expect(events, rules=None, length=10):
    """`rules` maps a slot to the settings that differ from the defaults, spans in milliseconds."""
    rules = defaultdict(lambda: DEFAULTS, {s: DEFAULTS | own for s, own in (rules or {}).items()})
    by_user = defaultdict(dict)
    for event in events:
        by_user[event["user"]][event["id"]] = event

    tallies, histories, seen = defaultdict(Counter), {}, {}
    for user, own in by_user.items():
        impressions, waiting = _credit(list(own.values()), rules)
        for each in impressions:
            won = each.ordered if rules[each.slot]["success"] == "order" else bool(each.clicks)
            tallies[each.slot][each.item, won] += 1
        for slot in {each.slot for each in impressions + waiting}:
            ordered = sorted((e for e in impressions + waiting if e.slot == slot), key=_order)
            histories[slot, user] = {
                "clicked": [each.item for each in ordered if each.clicks][-length:],
                "skipped": [each.item for each in ordered if not each.clicks][-length:],
            }
            seen[slot, user] = sorted(
                (each.ts, each.item, bool(each.clicks)) for each in impressions if each.slot == slot
            )
    counts = {
        slot: {item: (tally[item, True], tally[item, False]) for item, _ in tally}
        for slot, tally in tallies.items()
    }
    return Expected(counts, histories, seen)


def _credit(events, rules):
    """A user's impressions, and the outcomes that name a slot where they have none."""
    impressions = [
        Impression(shown["ts"], position, item, shown.get("slot", "default"), shown.get("decision"))
        for shown in events
        if shown["type"] == "impression"
        for position, item in enumerate(shown["items"])
    ]
    waiting = []
    outcomes = [event for event in events if event["type"] != "impression"]
    for outcome in sorted(outcomes, key=lambda event: (event["type"], event["ts"])):
        named = [each for each in impressions if _names(outcome, each)]
        if outcome["type"] == "order":
            credited = _credit_order(outcome, named, impressions, rules)
        elif credited := _like_a_click(outcome, named, rules):
            credited[0].clicks.append(outcome["ts"])
        slot, item = outcome.get("slot"), outcome.get("item")
        if slot and item and all(each.slot != slot for each in credited):
            waiting.append(Impression(outcome["ts"], 0, item, slot, None, [outcome["ts"]]))
    return impressions, waiting


def _credit_order(order, named, impressions, rules):
    credited = {}
    for slot in {each.slot for each in impressions if rules[each.slot]["credit"] == "last_click"}:
        wanted = rules[slot]["order_items"]
        last = _last_clicked(order, [each for each in impressions if each.slot == slot], rules)
        if last and (not wanted or order.get("item") in wanted):
            credited[slot] = last
    if last := _last_clicked(order, named, rules):
        credited.setdefault(last.slot, last)
    else:
        for implied in _like_a_click(order, named, rules):
            if credited.setdefault(implied.slot, implied) is implied:
                implied.clicks.append(order["ts"])
    for each in credited.values():
        each.ordered = True
    return list(credited.values())


def _names(outcome, impression):
    return (
        impression.item == outcome.get("item")
        and outcome.get("slot") in (None, impression.slot)
        and outcome.get("decision") in (None, impression.decision)
    )


def _like_a_click(outcome, named, rules):
    before = [e for e in named if 0 <= outcome["ts"] - e.ts <= rules[e.slot]["window"]]
    after = [e for e in named if 0 < e.ts - outcome["ts"] <= 5_000]
    if before:
        return [max(before, key=_order)]
    return [min(after, key=_order)] if after else []


def _last_clicked(order, impressions, rules):
    clicks = [
        (ts, each.order, each)
        for each in impressions
        for ts in each.clicks
        if 0 <= order["ts"] - ts <= rules[each.slot]["order_window"]
    ]
    return max(clicks, key=lambda click: click[:2])[2] if clicks else None


def _order(impression):
    return impression.order
