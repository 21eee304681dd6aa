"""How far a replayed file has come, and whether the log has room for more of it."""

from msgspec import Struct

from clickloop import clock
from clickloop.state.checkpoint import read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.layout import REPLAYS, worker_shard


class ReplayProgress(Struct):
    marks: list[int]  # by home partition, the number of the last event taken in; -1 for none
    wait: bool  # the unread records have used up half of the topic's retention
    counted_otherwise: bool  # the same file was replayed under another name, over `lateness` ago


def read_replay_progress(deployment: Deployment, name: str) -> ReplayProgress:
    homes = range(deployment.control.homes)
    stored = [read_marks(deployment, home, [name, first_seen(name)]) for home in homes]
    marks, since = [mark for mark, _ in stored], [-seen for _, seen in stored if seen != -1]
    is_old = any(clock.now() - each > deployment.settings.lateness for each in since)
    return ReplayProgress(marks, _outruns_retention(deployment), is_old and max(marks) < 0)


def first_seen(name: str) -> str:
    """The field that holds minus the time at which that content first arrived, however read."""
    return f"since:{name.partition('.')[0]}"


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
