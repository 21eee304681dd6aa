"""What an operator can change: items, users, slots and halted partitions."""

from collections.abc import Iterator, Sequence
from typing import Annotated, get_args

from msgspec import Meta, Struct

from clickloop.backends.store import Superseded, Write
from clickloop.errors import BadInput
from clickloop.events import Id, OptionalId
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.state.checkpoint import Checkpoint, decode_checkpoint
from clickloop.state.control import Activity, Category, Entry, Erasure, Listing, Worth
from clickloop.state.deployment import Deployment
from clickloop.state.layout import Worker, user_key, worker_shard

_CHUNK = 20_000  # entries an append, so that each is acknowledged in time


class ItemEdit(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Omitted fields stay as they are. A new item is active."""

    item: Id
    category: OptionalId = None
    active: bool | None = None
    value: Annotated[float, Meta(ge=0, le=1e12)] | None = None


def edit_items(
    deployment: Deployment, slot: str, edits: Sequence[ItemEdit], add: bool = True
) -> None:
    """Without `add`, the edits describe items but do not put them up to be served."""
    control, settings = deployment.control, deployment.settings
    with control.lock:
        slots = control.catalogue.slots()
        size = control.catalogue.size_with(slot, {str(edit.item) for edit in edits})
    is_new = slot != EVERY_SLOT and slot not in slots and slot not in settings.slots
    if is_new and len(slots - settings.slots.keys()) >= settings.limits.slots:
        raise BadInput(f"more than {settings.limits.slots} slots without settings")
    if size > settings.limits.items:
        raise BadInput(f"more than {settings.limits.items} items in the slot")
    entries = [entry for edit in edits for entry in _entries(slot, edit, add)]
    for start in range(0, len(entries), _CHUNK):
        control.append(entries[start : start + _CHUNK])


def erase_user(deployment: Deployment, user: str) -> None:
    deployment.control.append([Erasure(user_key(user), deployment.home(user))])


def resume(deployment: Deployment) -> Iterator[str]:
    """Let every halted partition go on from what the log still has, and say what was lost."""
    readers = deployment.readers() | dict.fromkeys(get_args(Worker), deployment.topics.events)
    for worker, topic in readers.items():
        topic_id, partitions = deployment.log.identify(topic)
        for partition, start in enumerate(deployment.log.starts(topic, partitions)):
            if reason := _resume(deployment, worker_shard(worker, partition), topic_id, start):
                yield f"{worker} worker, partition {partition}: {reason}"


def _entries(slot: str, edit: ItemEdit, add: bool) -> Iterator[Entry]:
    item = str(edit.item)
    if edit.category is not None:
        yield Category(slot, item, str(edit.category))
    if edit.value is not None:
        yield Worth(slot, item, edit.value)
    if edit.active is not None:
        yield Activity(slot, item, edit.active)
    if add:
        yield Listing(slot, item)


def _resume(deployment: Deployment, shard: str, topic_id: str, start: int) -> str | None:
    while True:
        revision, state = deployment.store.heads([shard])[0]
        checkpoint = decode_checkpoint(state)
        if checkpoint is None or (gap := checkpoint.gap) is None:
            return None
        _skip_to(
            checkpoint, topic_id, max(gap.resume_from if gap.topic_id == topic_id else 0, start)
        )
        try:
            deployment.store.commit(shard, revision, checkpoint.encode(), Write())
        except Superseded:
            continue  # the worker's timer came between
        return gap.reason


def _skip_to(checkpoint: Checkpoint, topic_id: str, offset: int) -> None:
    if checkpoint.topic_id == topic_id:
        checkpoint.missed += max(offset - checkpoint.offset, 0)
        if offset < checkpoint.offset:
            checkpoint.cuts, checkpoint.sent = checkpoint.cuts + 1, {}
    else:
        checkpoint.topic_id, checkpoint.marks, checkpoint.sent = topic_id, {}, {}
        checkpoint.rebuild = None
    if checkpoint.rebuild and checkpoint.rebuild.until <= offset:
        checkpoint.rebuild = None
    checkpoint.offset, checkpoint.gap = offset, None
