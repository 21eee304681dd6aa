"""How far a replayed file has come, and whether the log has room for more of it."""

from msgspec import Struct

from clickloop import clock
from clickloop.state.checkpoint import read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.layout import REPLAYS, worker_shard


class ReplayProgress(Struct):
    marks: list[int]  # by home partition, the number of the last event taken in; -1 for none
    wait: bool  # the unread records have used up half of the topic's retention
    counted_otherwise: bool  # the same content has been replayed, but under another name
    reset_at: int  # the last reset of any slot


def read_replay_progress(deployment: Deployment, name: str) -> ReplayProgress:
    control = deployment.control
    control.refresh()
    stored = [read_marks(deployment, n, [name, content_of(name)]) for n in range(control.homes)]
    marks, seen = zip(*stored, strict=True)
    with control.lock:
        reset_at = max(control.resets.values(), default=0)
    return ReplayProgress(
        [*marks], _outruns_retention(deployment), max(marks) < 0 < max(seen), reset_at
    )


def content_of(name: str) -> str:
    """The field that says whether a replay of that content has been taken in, however read."""
    return f"seen:{name.partition('.')[0]}"


def read_marks(deployment: Deployment, home: int, names: list[str]) -> list[int]:
    fields = [name.encode() for name in names]
    stored = deployment.store.get(worker_shard("bandit", home), {REPLAYS: fields})
    return [int(mark or -1) for mark in stored[REPLAYS]]


def _outruns_retention(deployment: Deployment) -> bool:
    log, topic, homes = deployment.log, deployment.topics.events, deployment.control.homes
    span, size = log.retention(topic)
    progress = [read_checkpoints(deployment.store, each, homes) for each in deployment.workers]
    starts, ends = log.starts(topic, homes), log.ends(topic, homes)
    for partition, checkpoints in enumerate(zip(*progress, strict=True)):
        offset = min(each.offset if each else starts[partition] for each in checkpoints)
        if oldest := next(
            log.read(topic, partition, offset, min(offset + 100, ends[partition])), None
        ):
            unread_bytes = (ends[partition] - offset) * len(oldest.value)
            if (span and clock.now() - oldest.arrived > span / 2) or (
                size and unread_bytes > size / 2
            ):
                return True
    return False
