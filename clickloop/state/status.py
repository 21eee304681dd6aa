"""How the deployment is doing, read afresh from the log and the store."""

from collections import Counter

from msgspec import Struct

from clickloop.errors import NoSuchTopic
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.models.lift import Lift
from clickloop.state.checkpoint import Checkpoint, read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.holdout import read_lift
from clickloop.state.model_shelf import ModelShelf


class WorkerStatus(Struct):
    lag: int = 0
    halted: list[str] = []
    missed: int = 0  # offsets that were gone before they could be read
    rebuilding: list[str] = []
    events: dict[str, int] = {}  # by fate


class SlotStatus(Struct):
    policy: str
    configured: bool
    has_traffic: bool
    model: int | None = None
    model_age_seconds: float | None = None
    pinned: int | None = None
    lift: Lift | None = None
    holdout: float = 0.0  # the share of users who get random items
    success: str = "click"


class Status(Struct):
    lag: int  # 0: every accepted event shows in counts and histories
    workers: dict[str, WorkerStatus]
    events: dict[str, int]  # by fate
    slots: dict[str, SlotStatus]


def read_status(deployment: Deployment) -> Status:
    deployment.control.refresh()
    settings = deployment.settings
    progress: dict[str, WorkerStatus] = {}
    checkpoints: dict[str, list[Checkpoint | None]] = {}
    for worker, topic in deployment.readers().items():
        try:
            progress[worker], checkpoints[worker] = _progress(deployment, worker, topic)
        except NoSuchTopic as error:
            progress[worker], checkpoints[worker] = WorkerStatus(1, [str(error)]), []

    fates = Counter(counted=0, duplicate=0, rejected=0)
    for worker, each in progress.items():
        if worker != "deers":  # it sees the same events as the bandit worker
            fates.update(each.events)
    busy = {slot for each in checkpoints["bandit"] if each for slot in each.slots}
    with deployment.control.lock:
        names = busy | settings.slots.keys() | (deployment.control.stocked - {EVERY_SLOT})
    slots = {name: _slot(deployment, name, name in busy) for name in sorted(names)}
    for name, slot in settings.slots.items():
        if slot.holdout:
            slots[name].lift = read_lift(deployment, name, checkpoints["bandit"])
    return Status(sum(each.lag for each in progress.values()), progress, dict(fates), slots)


def _progress(
    deployment: Deployment, worker: str, topic: str
) -> tuple[WorkerStatus, list[Checkpoint | None]]:
    log = deployment.log
    topic_id, partitions = log.identify(topic)
    # Checkpoints before ends: a stray is then either unread where it came or in its home's end.
    checkpoints = read_checkpoints(deployment.store, worker, partitions)
    extents = zip(log.starts(topic, partitions), log.ends(topic, partitions), strict=True)
    status = WorkerStatus()
    restarts = deployment.control.restarts() if worker in deployment.workers else {}
    for partition, (checkpoint, (start, end)) in enumerate(zip(checkpoints, extents, strict=True)):
        if checkpoint is None:
            status.lag += end - start
            continue
        unread = end - (checkpoint.offset if checkpoint.topic_id == topic_id else start)
        owes_restart = any(checkpoint.restarts.get(slot, 0) < at for slot, at in restarts.items())
        status.lag += abs(unread) or bool(owes_restart or checkpoint.gap)
        status.missed += checkpoint.missed
        if checkpoint.gap:
            status.halted.append(checkpoint.gap.notice(partition))
        if checkpoint.rebuild:
            status.rebuilding = sorted({*status.rebuilding, *checkpoint.rebuild.slots})
        for fate, count in checkpoint.fates.items():
            status.events[fate] = status.events.get(fate, 0) + count
    return status, checkpoints


def _slot(deployment: Deployment, name: str, has_traffic: bool) -> SlotStatus:
    settings = deployment.settings
    slot = settings.slot(name)
    status = SlotStatus(slot.policy, name in settings.slots, has_traffic, holdout=slot.holdout)
    status.success = deployment.control.rulebook.rules(name).success
    if status.policy == "deers" and (models := ModelShelf(deployment, name).to_serve()):
        status.model = models[0].version
        status.model_age_seconds = models[0].age_seconds
        status.pinned = deployment.control.pins.get(name)
    return status
