"""What a user was shown, and the clicked and skipped sequences that follow from it."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

TAG_BITS = 16
_TAG_MASK = (1 << TAG_BITS) - 1
_TIME = attrgetter("ts")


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

    @property
    def tag(self) -> int:
        return self.key & _TAG_MASK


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
        clicked, skipped = set(self.clicked), set(self.skipped)
        if before is not None:
            clicked, skipped = ({e for e in each if e[0] < before} for each in (clicked, skipped))
        until = 2**63 if before is None else before
        skips, last_needed = 0, -1
        for showing in sorted(showings, key=_TIME, reverse=True):
            ts, feedback = showing.ts, showing.feedback
            if ts >= until or (ts < last_needed and not feedback):  # too old to be among the last
                continue
            top, tag, own_skips = -showing.position, showing.tag, 0
            for index, item in enumerate(showing.items if feedback else showing.items[:length]):
                if index in feedback and feedback[index].clicked_at < until:
                    clicked.add((ts, top - index, item, tag))
                elif own_skips < length:
                    skipped.add((ts, top - index, item, tag))
                    own_skips += 1
            skips += own_skips
            if skips >= length and ts > last_needed:
                last_needed = ts
        return History(sorted(clicked)[-length:], sorted(skipped - clicked)[-length:])

    @property
    def clicked_items(self) -> list[str]:
        return [entry[2] for entry in self.clicked]

    @property
    def skipped_items(self) -> list[str]:
        return [entry[2] for entry in self.skipped]
