"""The DEERS worker: each user's history, and the replay buffer, of every DEERS slot."""

from collections import defaultdict
from collections.abc import Iterator

from clickloop.events import Event
from clickloop.models.attribution import Changes
from clickloop.models.history import History
from clickloop.models.sequences import SlotChanges
from clickloop.state import layout
from clickloop.state.checkpoint import Checkpoint, SlotState
from clickloop.state.deployment import Deployment
from clickloop.state.layout import Worker
from clickloop.state.lexicon import EDITION, opened
from clickloop.state.records import StoredHistory, StoredTrail, pack, unpack_history, unpack_trail
from clickloop.workers.role import Refuse, Turn

_NO_HISTORY = StoredHistory(0, History())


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

    def absorb(self, turn: Turn, changes: Iterator[tuple[bytes, Changes]]) -> None:
        resets = [(slot, self._deployment.control.resets.get(slot, 0)) for slot in self._slots]
        by_slot: defaultdict[str, dict[bytes, SlotChanges]] = defaultdict(dict)
        for key, each in changes:
            for slot, reset_at in resets:
                change = SlotChanges.of(each, slot, reset_at)
                if change.added or change.amended or change.closed:
                    by_slot[slot][key] = change
        for slot, own in by_slot.items():
            turn.checkpoint.slots.setdefault(slot, SlotState())
            self._update(turn, slot, own)

    def clear(self, turn: Turn, slot: str) -> None:
        turn.write.drop += layout.histories(slot), layout.lexicon(slot), layout.replay(slot)
        turn.lexicons.pop((turn.shard, slot), None)

    def user_tables(self, checkpoint: Checkpoint) -> list[str]:
        names = layout.histories, layout.replay
        return [name(slot) for slot in checkpoint.slots for name in names]

    def _update(self, turn: Turn, slot: str, own: dict[bytes, SlotChanges]) -> None:
        histories, replay, keys = layout.histories(slot), layout.replay(slot), list(own)
        lexicon = turn.lexicons[turn.shard, slot]
        wanted = {histories: keys, replay: keys, lexicon.table: [EDITION]}
        records, trails, (edition,) = self._deployment.store.get(turn.shard, wanted).values()
        names = lexicon.follow(edition)
        length, retention = self._slots[slot].deers.history_length, self._settings.history_retention
        share = self._settings.limits.replay_bytes // self._deployment.control.homes
        turn.write.caps[replay] = max(share, 1)
        put = turn.write.put

        for (key, change), packed, packed_trail in zip(own.items(), records, trails, strict=True):
            record = unpack_history(packed) if packed else _NO_HISTORY
            if packed or change.closed:
                due = change.arrived() + retention
                # An active user's history must outlast their open showings, but need not be
                # written for each one.
                if change.closed or due - record.due > retention // 30:
                    history = opened(record.history, names).extended(change.closed, length)
                    record = StoredHistory(max(record.due, due), lexicon.shortened(history))
                    put[histories][key] = pack(record)
            if packed_trail and (change.added or change.amended):
                trail = unpack_trail(packed_trail).trail
            elif change.added:
                trail = change.new_trail(opened(record.history, names), length)
            else:
                continue
            trail.record(change.added, change.amended, length)
            put[replay][key] = pack(StoredTrail(trail.arrived + retention, trail))
        lexicon.save(turn.write)
