"""What one request may choose from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clickloop.api.schemas import Ask
from clickloop.api.slot_view import SlotView
from clickloop.models.bandit.evidence import Indices
from clickloop.models.bandit.posterior import without

FEW = 64  # ids, which are quicker to look up one by one


class Pool(NamedTuple):
    """Items of the view, in order, and candidates that it has never heard of."""

    known: Indices
    unknown: list[str]

    def indices(self, view: SlotView) -> Indices:
        """Unknown items are numbered on from the view's last."""
        return np.append(self.known, np.arange(view.size, view.size + len(self.unknown)))


def pool_of(view: SlotView, ask: Ask) -> Pool:
    """Where the request rules nothing out, `known` is the view's own `active`."""
    known = view.active
    unknown: list[str] = []
    if ask.candidates is not None:
        known, unknown = looked_up(view, ask.candidates)
        known = known[~view.retired.take(known)]
    if ask.exclude:
        gone, gone_unknown = looked_up(view, ask.exclude)
        known = without(known, gone)
        excluded = set(gone_unknown)
        unknown = [item for item in unknown if item not in excluded]
    return Pool(known, unknown)


def looked_up(view: SlotView, ids: Sequence[str | int]) -> Pool:
    """Each item once."""
    if len(ids) > FEW:
        found = view.quick_index.find(ids)
    else:
        found = np.array([view.index.get(str(each), view.size) for each in ids], np.intp)
    unknown: dict[str, None] = {}
    for place in (found >= view.size).nonzero()[0].tolist():
        item = str(ids[place])  # an integer means its decimal string
        if (index := view.index.get(item, view.size)) < view.size:
            found[place] = index
        else:
            unknown[item] = None
    found.sort()
    is_first = found < view.size
    is_first[1:] &= found[1:] != found[:-1]
    return Pool(found[is_first], list(unknown))
