"""What a user was shown, and the clicked and skipped sequences that follow from it."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct


class Feedback(Struct, array_like=True, frozen=True, gc=False):
    """What the outcomes credited to one impression amount to."""

    clicked_at: int  # event time of the first of them; an order implies a click
    ordered_at: int | None = None


class Showing(Struct, array_like=True, gc=False):
    """One impression event: a list of items, or a single one, with the feedback so far."""

    key: int  # the event's identity among its user's events
    ts: int
    slot: str
    items: list[str]
    feedback: dict[int, Feedback]  # by index in `items`; the others are skips
    decision: str | None = None
    position: int = 0  # of `items[0]` in its list
    arrived: int = 0
    edition: int = 0  # of the rulebook, at arrival
    shown: bool = True  # False: an outcome still without an impression, which only enters histories
    merge_within: int = 0  # an item shown this soon before, in the same list, is a repeat
    repeats: tuple[str, ...] = ()  # those, which have been taken out of `items`


# Time, minus the position, item, tag. Entries sort oldest first, and the top of a list counts as
# the latest. The tag tells equal impressions apart, so that adding one twice changes nothing.
Entry = tuple[int, int, str, int]


class History(Struct, array_like=True, gc=False):
    """A user's latest clicked and skipped impressions in one slot, oldest first."""

    clicked: list[Entry] = []
    skipped: list[Entry] = []

    def extended(
        self, showings: Iterable[Showing], length: int, before: int | None = None
    ) -> "History":
        """This history with `showings` added, cut to the last `length` of each sequence.

        With `before`, it is the history as it stood just ahead of that event time: an item that
        was clicked only later is still a skip.
        """
        until = float("inf") if before is None else before
        clicked = {entry for entry in self.clicked if entry[0] < until}
        skipped = {entry for entry in self.skipped if entry[0] < until}
        skips, last_needed = 0, -1
        for showing in sorted(showings, key=attrgetter("ts"), reverse=True):
            if showing.ts >= until or not showing.items:
                continue
            items, tag, top = showing.items, showing.key & 0xFFFF, -showing.position
            clicks = {i for i, each in showing.feedback.items() if each.clicked_at < until}
            clicked.update((showing.ts, top - i, items[i], tag) for i in clicks)
            if showing.ts >= last_needed:  # older skips cannot be among the last
                shown = range(min(len(items), length + len(clicks)))
                skipped.update(
                    (showing.ts, top - i, items[i], tag) for i in shown if i not in clicks
                )
                skips += len(shown) - len(clicks)
                if skips >= length:
                    last_needed = showing.ts
        return History(sorted(clicked)[-length:], sorted(skipped - clicked)[-length:])

    @property
    def clicked_items(self) -> list[str]:
        return [entry[2] for entry in self.clicked]

    @property
    def skipped_items(self) -> list[str]:
        return [entry[2] for entry in self.skipped]
