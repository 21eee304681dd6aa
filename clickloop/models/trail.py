"""The replay buffer's record: one user's recent visits to one slot."""

from collections.abc import Iterable

from msgspec import Struct

from clickloop.models.history import History, Showing

MAX_SHOWINGS = 200
MAX_IMPRESSIONS = 2_000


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
        by_key = {showing.key: showing for showing in self.showings}
        for showing in added:
            by_key[showing.key] = showing
            self.arrived = max(self.arrived, showing.arrived)
        for showing in amended:
            if showing.key in by_key:
                by_key[showing.key] = showing
        # An outcome that has found its impression is left with no items.
        showings = [showing for showing in by_key.values() if showing.items]
        showings.sort(key=lambda showing: (showing.ts, showing.position, showing.key))

        cut = max(0, len(showings) - MAX_SHOWINGS)
        impressions = sum(len(showing.items) for showing in showings[cut:])
        while impressions > MAX_IMPRESSIONS:
            impressions -= len(showings[cut].items)
            cut += 1
        if cut:
            self.opening = self.opening.extended(showings[:cut], history_length)
        self.showings = showings[cut:]
