"""How the deployment is doing, read afresh from the log and the store."""

from collections import Counter

from msgspec import Struct

from clickloop import clock
from clickloop.models.lift import Lift
from clickloop.state.checkpoint import Checkpoint, read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.holdout import read_lift
from clickloop.state.layout import Worker
from clickloop.state.model_shelf import ModelShelf


class WorkerStatus(Struct):
    lag: int = 0
    halted: list[str] = []
    missed: int = 0  # offsets that were gone before they could be read
    rebuilding: list[str] = []


class SlotStatus(Struct):
    policy: str
    configured: bool
    has_traffic: bool
    model: int | None = None
    model_age_seconds: float | None = None
    pinned: int | None = None
    lift: Lift | None = None


class Status(Struct):
    lag: int  # 0: every accepted event shows in counts and histories
    workers: dict[str, WorkerStatus]
    events: dict[str, int]  # by fate
    slots: dict[str, SlotStatus]


def read_status(deployment: Deployment) -> Status:
    deployment.control.refresh()
    log, topic, settings = deployment.log, deployment.topics.events, deployment.settings
    topic_id, partitions = log.identify(topic)
    workers: list[Worker] = ["bandit", "deers"] if settings.deers_slots else ["bandit"]
    # Checkpoints before ends: a stray is then either unread where it came or in its home's end.
    checkpoints = {each: read_checkpoints(deployment.store, each, partitions) for each in workers}
    extents = list(zip(log.starts(topic, partitions), log.ends(topic, partitions), strict=True))
    progress: dict[str, WorkerStatus] = {
        worker: _progress(deployment, topic_id, own, extents) for worker, own in checkpoints.items()
    }

    fates = Counter(counted=0, duplicate=0, rejected=0)
    busy: set[str] = set()
    for checkpoint in filter(None, checkpoints["bandit"]):
        fates.update(checkpoint.fates)
        busy.update(checkpoint.slots)
    with deployment.control.lock:
        names = busy | settings.slots.keys() | deployment.control.catalogue.slots()
    slots = {name: _slot(deployment, name, name in busy) for name in sorted(names)}
    for name, slot in settings.slots.items():
        if slot.holdout:
            slots[name].lift = read_lift(deployment, name, checkpoints["bandit"])
    return Status(sum(each.lag for each in progress.values()), progress, dict(fates), slots)


def _progress(
    deployment: Deployment,
    topic_id: str,
    checkpoints: list[Checkpoint | None],
    extents: list[tuple[int, int]],
) -> WorkerStatus:
    status, restarts = WorkerStatus(), deployment.control.restarts()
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
    return status


def _slot(deployment: Deployment, name: str, has_traffic: bool) -> SlotStatus:
    settings = deployment.settings
    status = SlotStatus(settings.slot(name).policy, name in settings.slots, has_traffic)
    if status.policy == "deers" and (models := ModelShelf(deployment, name).to_serve()):
        status.model = models[0].version
        status.model_age_seconds = round((clock.now() - models[0].at) / clock.SECOND, 1)
        status.pinned = deployment.control.pins.get(name)
    return status
