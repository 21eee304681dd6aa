"""Which attribution rules govern an impression: those in force when it arrived."""

from functools import lru_cache

from msgspec import Struct
from xxhash import xxh32_hexdigest

from clickloop.clock import Duration
from clickloop.settings import Rules, Settings

_DEFAULT_RULES = Rules()
_WAITS_KEPT = 10_000  # slot names come from events, so there can be any number


class Edition(Struct, frozen=True):
    """The attribution settings of every slot. Slots that it does not name have the defaults."""

    lateness: Duration
    slots: dict[str, Rules]

    @classmethod
    def of(cls, settings: Settings) -> "Edition":
        rules = {name: slot.rules for name, slot in settings.slots.items()}
        return cls(settings.lateness, {n: r for n, r in rules.items() if r != _DEFAULT_RULES})


class Rulebook:
    """Numbered editions, each in force from an arrival time. The first has always been."""

    def __init__(self, first: Edition, number: int = 0) -> None:
        self._editions: dict[int, Edition] = {}
        self._starts: list[tuple[int, int]] = []
        self.resets: dict[str, int] = {}  # by slot: impressions that arrived by then do not count
        self._backdated: dict[str, int] = {}
        self._waits: dict[tuple[str | None, bool, bool], int] = {}
        self._patience: dict[int, tuple[dict[str, int], int]] = {}  # by slot, and by default
        self.longest_window = self.longest_order_window = 0
        self.add(first, number, start=0)

    def add(self, edition: Edition, number: int, start: int) -> None:
        spans = {slot: rules.window + edition.lateness for slot, rules in edition.slots.items()}
        self._patience[number] = spans, _DEFAULT_RULES.window + edition.lateness
        self._editions[number] = self.current = edition
        self._starts.insert(0, (start, number))
        self.current_number = number
        self._waits = {}
        for rules in (_DEFAULT_RULES, *edition.slots.values()):
            self.longest_window = max(self.longest_window, rules.window)
            self.longest_order_window = max(self.longest_order_window, rules.order_window)

    def backdate(self, slot: str, number: int) -> None:
        """Let edition `number` govern the slot's earlier impressions too, for a rebuild."""
        self._backdated[slot] = number

    def edition_at(self, slot: str, arrived: int) -> int:
        for start, number in self._starts:
            if start <= arrived:
                return max(number, self._backdated[slot]) if slot in self._backdated else number
        raise AssertionError("the first edition starts at 0")

    def rules(self, slot: str, edition: int | None = None) -> Rules:
        """The slot's rules in that edition, or in the current one."""
        book = self.current if edition is None else self._editions.get(edition, self.current)
        return book.slots.get(slot, _DEFAULT_RULES)

    def lateness(self, edition: int) -> int:
        return self._editions.get(edition, self.current).lateness

    def patience(self, slot: str, edition: int) -> int:
        """How long after an impression its click may still arrive: the window, and the lateness."""
        by_slot, default = self._patience.get(edition) or self._patience[self.current_number]
        return by_slot.get(slot, default)

    def wait(self, slot: str | None, is_order: bool, is_credited: bool) -> int:
        """How long after an outcome that names this slot a related event may still arrive."""
        key = slot, is_order, is_credited
        if key not in self._waits:
            reach = [rules for book in self._editions.values() for rules in _reach(book, *key[:2])]
            spans = [rules.window for rules in reach]
            spans += [rules.order_window for rules in reach if is_order or is_credited]
            if len(self._waits) > _WAITS_KEPT:
                self._waits = {}
            self._waits[key] = max(spans) + max(book.lateness for book in self._editions.values())
        return self._waits[key]


def _reach(edition: Edition, slot: str | None, is_order: bool) -> list[Rules]:
    """The rules of every slot in which such an outcome can be credited."""
    if slot is None:
        return [_DEFAULT_RULES, *edition.slots.values()]
    others = [each for each in edition.slots.values() if is_order and each.credit == "last_click"]
    return [edition.slots.get(slot, _DEFAULT_RULES), *others]


@lru_cache(maxsize=1_024)
def meaning(rules: Rules) -> str:
    """What a success is under these rules. Each meaning has counts of its own."""
    if rules.success == "click" or rules.credit == "item":
        return rules.success
    if not rules.order_items:
        return "any-order"
    return f"order-of-{xxh32_hexdigest(repr(sorted(rules.order_items)).encode())}"
