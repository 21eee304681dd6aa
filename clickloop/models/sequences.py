"""What attribution's changes mean for a user's closed history and trail in one DEERS slot."""

from msgspec import Struct

from clickloop.models.attribution import Changes
from clickloop.models.history import History, Showing
from clickloop.models.ledger import Ledger, of_slot
from clickloop.models.trail import Trail


class SlotChanges(Struct, gc=False):
    ledger: Ledger
    slot: str
    reset_at: int
    added: list[Showing]
    amended: list[Showing] = []
    closed: list[Showing] = []

    @staticmethod
    def of(changes: Changes, slot: str, reset_at: int = 0) -> "SlotChanges":
        own = SlotChanges(changes.ledger, slot, reset_at, of_slot(changes.added, slot, reset_at))
        if changes.amended or changes.closed:
            own.amended = of_slot((each for each, _ in changes.amended), slot, reset_at)
            own.closed = of_slot(changes.closed, slot, reset_at)
        return own

    def arrived(self) -> int:
        """When the latest of the added and closed showings entered the log."""
        return max([each.arrived for each in self.added + self.closed], default=0)

    def new_trail(self, closed: History, length: int) -> Trail:
        """An empty one, which opens with all that the user had seen before these changes."""
        if self.ledger.showings == self.added and not self.ledger.outcomes:
            return Trail(closed, [], 0)
        added = {showing.key for showing in self.added}
        in_slot = self.ledger.in_slot(self.slot, self.reset_at)
        return Trail(closed.extended((s for s in in_slot if s.key not in added), length), [], 0)
