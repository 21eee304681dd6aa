"""The replay buffer's record: one user's recent visits to one slot."""

from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from clickloop.models.history import History, Showing

MAX_SHOWINGS = 200
MAX_IMPRESSIONS = 2_000
_ORDER = attrgetter("ts", "position", "key")


class Trail(Struct, array_like=True, gc=False):
    """An opening history, then showings in event-time order.

    Visits are the runs of showings between gaps. They are cut when the trail is read, so a late
    event can amend, join or start one without any visit being stored twice.
    """

    opening: History
    showings: list[Showing]
    arrived: int  # when the latest showing entered the log

    def record(
        self, added: Iterable[Showing], amended: Iterable[Showing], history_length: int
    ) -> None:
        """Take in new showings and new feedback. Past the bounds, the oldest join the opening."""
        by_key = {showing.key: showing for showing in self.showings} if self.showings else {}
        for showing in added:
            by_key[showing.key] = showing
            if showing.arrived > self.arrived:
                self.arrived = showing.arrived
        for showing in amended:
            if showing.key in by_key:
                by_key[showing.key] = showing
        # An outcome that has found its impression is left with no items.
        showings, impressions = [], 0
        for showing in sorted(by_key.values(), key=_ORDER):
            if showing.items:
                showings.append(showing)
                impressions += len(showing.items)

        cut = 0
        while impressions > MAX_IMPRESSIONS or len(showings) - cut > MAX_SHOWINGS:
            impressions -= len(showings[cut].items)
            cut += 1
        if cut:
            self.opening = self.opening.extended(showings[:cut], history_length)
        self.showings = showings[cut:]
