"""Short ways to write events. Times are seconds after a fixed moment in the past."""

from itertools import count

START = 1_700_000_000_000
_ids = count()


def event(kind, at, user="u", **fields):
    return {
        "type": kind,
        "user": user,
        "ts": START + round(at * 1000),
        "id": f"e{next(_ids)}",
    } | fields


def impression(items, at=0, slot="feed", **fields):
    return event("impression", at, items=items.split(), slot=slot, **fields)


def click(item, at=1, **fields):
    return event("click", at, item=item, **fields)


def order(item=None, at=2, **fields):
    return event("order", at, **({"item": item} if item else {}), **fields)
