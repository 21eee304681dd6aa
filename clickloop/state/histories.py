"""Read users' clicked and skipped sequences."""

from collections import defaultdict
from collections.abc import Sequence

from clickloop.models.history import History
from clickloop.state import layout
from clickloop.state.checkpoint import decode_checkpoint
from clickloop.state.deployment import Deployment
from clickloop.state.records import unpack_history, unpack_ledger

Subject = tuple[str, str]  # slot, user


def read_histories(deployment: Deployment, subjects: Sequence[Subject]) -> list[History]:
    """Each user's closed history in that DEERS slot, with their open events added."""
    groups: defaultdict[tuple[int, str], dict[str, bytes]] = defaultdict(dict)
    for slot, user in subjects:
        groups[deployment.home(user), slot][user] = layout.user_key(user)
    found: dict[Subject, History] = {}
    for (home, slot), keys in groups.items():
        histories = _read(deployment, layout.worker_shard("deers", home), slot, [*keys.values()])
        found.update(zip(((slot, user) for user in keys), histories, strict=True))
    return [found[subject] for subject in subjects]


def _read(deployment: Deployment, shard: str, slot: str, keys: list[bytes]) -> list[History]:
    hidden = _awaiting_erasure(deployment, shard, keys)
    length = deployment.settings.slot(slot).deers.history_length
    reset_at = deployment.control.resets.get(slot, 0)
    stored = deployment.store.get(shard, {layout.OPEN: keys, layout.histories(slot): keys})
    histories = []
    for key, ledger, closed in zip(keys, *stored.values(), strict=True):
        if key in hidden:
            ledger = closed = None
        history = unpack_history(closed).history if closed else History()
        histories.append(history.extended(unpack_ledger(ledger).in_slot(slot, reset_at), length))
    return histories


def _awaiting_erasure(deployment: Deployment, shard: str, keys: list[bytes]) -> set[bytes]:
    """Erased users whose records the worker has not deleted yet, or that a rollback restored."""
    control = deployment.control
    if control.erased.keys().isdisjoint(keys):
        return set()
    checkpoint = decode_checkpoint(deployment.store.heads([shard])[0].state)
    done = checkpoint.next_erasure if checkpoint else 0
    return {key for key in keys if control.erased_since(key, done)}
