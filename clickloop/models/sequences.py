"""Turn attribution's changes into a user's closed history and trail in one DEERS slot."""

from collections.abc import Iterable

from msgspec import Struct

from clickloop.models.attribution import Changes
from clickloop.models.history import History, Showing
from clickloop.models.trail import Trail


class SlotChanges(Struct, gc=False):
    added: list[Showing]
    amended: list[Showing]
    closed: list[Showing]

    @classmethod
    def of(cls, changes: Changes, slot: str, reset_at: int = 0) -> "SlotChanges":
        return cls(
            [each for each in changes.added if each.slot == slot and each.arrived > reset_at],
            [each for each, _ in changes.amended if each.slot == slot and each.arrived > reset_at],
            [each for each in changes.closed if each.slot == slot and each.arrived > reset_at],
        )

    def __bool__(self) -> bool:
        return bool(self.added or self.amended or self.closed)


def extend_trail(
    trail: Trail | None,
    changes: SlotChanges,
    closed_history: History,
    open_showings: Iterable[Showing],
    length: int,
) -> Trail | None:
    """The trail with these changes. A new one opens with all that the user had seen before."""
    if trail is None:
        if not changes.added:
            return None
        added = {showing.key for showing in changes.added}
        earlier = [showing for showing in open_showings if showing.key not in added]
        trail = Trail(closed_history.extended(earlier, length), [], 0)
    trail.record(changes.added, changes.amended, length)
    return trail
