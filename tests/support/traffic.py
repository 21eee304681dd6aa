"""Seeded traffic in which impressions compete for clicks, and outcomes cross slots."""

import random

from tests.support.events import START

RULES = {"banner": {"success": "order", "credit": "last_click"}}
TRAFFIC_SLOTS = RULES | {"feed": {"policy": "deers"}}
ITEMS = [f"item-{number}" for number in range(30)]


def traffic(seed, size):
    """Exactly `size` events, of users who have about thirty each."""
    rng, events = random.Random(seed), []
    while len(events) < size:
        events += _user(rng, f"user-{seed}-{len(events)}")
    return [event | {"id": f"{seed}-{number}"} for number, event in enumerate(events[:size])]


def disordered(events, rng, repeats=0.05):
    delivered = events + rng.sample(events, round(len(events) * repeats))
    rng.shuffle(delivered)
    return delivered


def _user(rng, user):
    ts, events = START + rng.randrange(10**8), []
    liked = rng.sample(ITEMS, 12)

    def add(kind, **fields):
        nonlocal ts
        ts += rng.randrange(1, 20_000)
        given = {name: value for name, value in fields.items() if value}
        events.append({"type": kind, "user": user, "ts": ts} | given)

    for step in range(rng.randint(5, 35)):
        ts += 3_600_000 * (rng.random() < 0.1)
        slot, decision = rng.choice(["feed", "feed", "banner", "side"]), f"d{step}"
        shown = rng.sample(liked, rng.choice([1, 1, 3]))
        add("impression", items=shown, slot=slot, decision=decision)
        if rng.random() < 0.4:
            item = rng.choice(shown if rng.random() < 0.8 else liked)
            add(
                "click",
                item=item,
                slot=rng.choice([slot, None]),
                decision=rng.choice([decision, None]),
            )
        if rng.random() < 0.1:
            add("order", item=rng.choice([*liked, None]))
    return events
