"""Which items and categories own a row of an embedding table."""

from collections.abc import Sequence

import numpy as np

from clickloop.models.deers.arrays import Floats, Ints

MIN_IMPRESSIONS = 5  # fewer teach an embedding nothing but noise


def assign_rows(
    rows: dict[str, int], capacity: int, names: Sequence[str], shown: Ints | Floats
) -> list[int]:
    """Give the most shown of `names` a row from 1 to `capacity`, changing `rows` in place.

    A name keeps its row until a more shown one needs it. Returns the rows that changed owner.
    """
    most_shown = np.argsort(-shown, kind="stable")[:capacity]
    wanted = [names[index] for index in most_shown[shown[most_shown] >= MIN_IMPRESSIONS]]
    keep = set(wanted)
    spare = (name for name in list(rows) if name not in keep)
    reused = []
    for name in wanted:
        if name in rows:
            continue
        if len(rows) < capacity:
            rows[name] = len(rows) + 1
        else:
            rows[name] = rows.pop(next(spare))
            reused.append(rows[name])
    return reused


def rows_by_number(rows: dict[str, int], names: Sequence[str]) -> Ints:
    """The row of each name, indexed by its number from 1; row 0 is for those without one."""
    return np.array([0] + [rows.get(name, 0) for name in names])
