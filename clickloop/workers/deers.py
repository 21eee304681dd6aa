"""The DEERS worker: each user's history, and the replay buffer, of every DEERS slot."""

from clickloop.events import Event
from clickloop.models.attribution import Changes
from clickloop.models.history import History
from clickloop.models.sequences import SlotChanges, extend_trail
from clickloop.state import layout
from clickloop.state.checkpoint import Checkpoint, SlotState
from clickloop.state.deployment import Deployment
from clickloop.state.layout import Worker
from clickloop.state.records import StoredHistory, StoredTrail, pack, unpack_history, unpack_trail
from clickloop.workers.role import Refuse, Turn


class DeersRole:
    name: Worker = "deers"
    keeps_histories = True

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._settings = deployment.settings
        self._slots = deployment.settings.deers_slots

    def admit(self, turn: Turn, events: list[Event], refuse: Refuse) -> list[Event]:
        """Events of all slots: an outcome that names none may belong to any."""
        return events if self._slots else []

    def absorb(self, turn: Turn, changes: dict[bytes, Changes]) -> None:
        for slot in self._slots:
            reset_at = self._deployment.control.resets.get(slot, 0)
            own = {
                key: slot_changes
                for key, each in changes.items()
                if (slot_changes := SlotChanges.of(each, slot, reset_at))
            }
            if own:
                turn.checkpoint.slots.setdefault(slot, SlotState())
                self._update(turn, slot, own, changes)

    def clear(self, turn: Turn, slot: str) -> None:
        turn.write.drop += layout.histories(slot), layout.replay(slot)

    def user_tables(self, checkpoint: Checkpoint) -> list[str]:
        names = layout.histories, layout.replay
        return [name(slot) for slot in checkpoint.slots for name in names]

    def _update(
        self, turn: Turn, slot: str, own: dict[bytes, SlotChanges], changes: dict[bytes, Changes]
    ) -> None:
        histories, replay = layout.histories(slot), layout.replay(slot)
        stored = self._deployment.store.get(turn.shard, {histories: [*own], replay: [*own]})
        length, retention = self._slots[slot].deers.history_length, self._settings.history_retention
        reset_at = self._deployment.control.resets.get(slot, 0)
        share = self._settings.limits.replay_bytes // self._deployment.control.homes
        turn.write.caps[replay] = max(share, 1)

        for (key, change), packed, packed_trail in zip(own.items(), *stored.values(), strict=True):
            record = unpack_history(packed) if packed else StoredHistory(0, History())
            due = max(
                (each.arrived + retention for each in change.added + change.closed), default=0
            )
            # An active user's history must outlast their open showings, but need not be
            # written for each one.
            if change.closed or (packed and due - record.due > retention // 30):
                history = record.history.extended(change.closed, length)
                record = StoredHistory(max(record.due, due), history)
                turn.write.put[histories][key] = pack(record)
            if change.added or change.amended:
                held = unpack_trail(packed_trail).trail if packed_trail else None
                showings = changes[key].ledger.in_slot(slot, reset_at)
                if trail := extend_trail(held, change, record.history, showings, length):
                    turn.write.put[replay][key] = pack(
                        StoredTrail(trail.arrived + retention, trail)
                    )
