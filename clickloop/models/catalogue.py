"""What the operator has said about items. The latest word on each field stands."""

from collections import defaultdict
from itertools import chain
from typing import TypeVar

EVERY_SLOT = ""
_Value = TypeVar("_Value", bool, str, float)


class Catalogue:
    def __init__(self) -> None:
        self.version = 0  # counts the edits
        self._last_edits: dict[str, int] = {}
        self._named: defaultdict[str, set[str]] = defaultdict(set)
        self._listed: defaultdict[str, dict[str, None]] = defaultdict(dict)  # in order, by slot
        # By slot, then by item: the version of the edit, and the value.
        self._active: defaultdict[str, dict[str, tuple[int, bool]]] = defaultdict(dict)
        self._categories: defaultdict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
        self._values: defaultdict[str, dict[str, tuple[int, float]]] = defaultdict(dict)

    def add(self, slot: str, item: str) -> None:
        """Put the item up to be served. A retired one stays retired."""
        self._edited(slot, item)
        self._listed[slot][item] = None

    def set_active(self, slot: str, item: str, active: bool) -> None:
        self._edited(slot, item)
        self._active[slot][item] = (self.version, active)

    def categorise(self, slot: str, item: str, category: str) -> None:
        self._edited(slot, item)
        self._categories[slot][item] = (self.version, category)

    def price(self, slot: str, item: str, value: float) -> None:
        self._edited(slot, item)
        self._values[slot][item] = (self.version, value)

    def version_of(self, slot: str) -> int:
        return max(self._last_edits.get(slot, 0), self._last_edits.get(EVERY_SLOT, 0))

    def slots(self) -> set[str]:
        return self._last_edits.keys() - {EVERY_SLOT}

    def size_with(self, slot: str, items: set[str]) -> int:
        """How many items the edits of this very slot would have named, with these."""
        named = self._named.get(slot, set())
        return len(named) + len(items - named)

    def active(self, slot: str) -> dict[str, bool]:
        """True for each item that is put up in the slot, and False for each that is retired."""
        listed = chain(self._listed.get(EVERY_SLOT, ()), self._listed.get(slot, ()))
        flags = _latest(self._active.get(EVERY_SLOT, {}), self._active.get(slot, {}))
        return dict.fromkeys(listed, True) | {item: False for item, on in flags.items() if not on}

    def categories(self, slot: str) -> dict[str, str]:
        named = _latest(self._categories.get(EVERY_SLOT, {}), self._categories.get(slot, {}))
        return {item: category for item, category in named.items() if category}

    def values(self, slot: str) -> dict[str, float]:
        return _latest(self._values.get(EVERY_SLOT, {}), self._values.get(slot, {}))

    def _edited(self, slot: str, item: str) -> None:
        self._named[slot].add(item)
        self._last_edits[slot] = self.version = self.version + 1


def _latest(
    shared: dict[str, tuple[int, _Value]], own: dict[str, tuple[int, _Value]]
) -> dict[str, _Value]:
    edits = shared | {item: max(edit, shared.get(item, edit)) for item, edit in own.items()}
    return {item: value for item, (_, value) in edits.items()}
