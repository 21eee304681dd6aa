"""One partition's stored progress under one kind of worker. Every change ends in `_commit`."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from clickloop import metrics
from clickloop.backends.log import Batch
from clickloop.state.checkpoint import Checkpoint, Gap, decode_checkpoint
from clickloop.state.deployment import Deployment
from clickloop.state.layout import FORMAT, worker_shard
from clickloop.state.lexicon import Lexicons
from clickloop.workers.role import Turn

logger = logging.getLogger(__name__)

Fates = Counter[tuple[str, str]]  # by event type and fate


class Partition(ABC):
    """Methods raise `Superseded` or `Unavailable`. The object is then spoilt: load another."""

    def __init__(
        self, deployment: Deployment, worker: str, number: int, topic_id: str, start: int
    ) -> None:
        self.number = number
        self._deployment = deployment
        self._worker = worker
        self._shard = worker_shard(worker, number)
        self._lexicons = Lexicons(deployment.store)
        self._revision, state = deployment.store.heads([self._shard])[0]
        self.checkpoint = decode_checkpoint(state) or self._first_checkpoint(topic_id, start)
        self.checkpoint.format = FORMAT  # older records are read as they are, and newer ones follow

    @abstractmethod
    def consume(self, batch: Batch) -> None:
        """Deal with a batch that starts at the checkpoint's offset, exactly once."""

    @abstractmethod
    def obey(self) -> None:
        """Carry out what the control topic asks for. It may move the checkpoint's offset."""

    @abstractmethod
    def tick(self, peers: Sequence[Checkpoint | None]) -> None:
        """Commit, even with nothing to do: that is what reveals a rolled-back store."""

    def check_extent(self, topic_id: str, start: int, end: int) -> None:
        """Halt, rather than skip, if the log no longer has the record that comes next."""
        checkpoint = self.checkpoint
        if checkpoint.gap and checkpoint.gap.topic_id == topic_id:
            return
        if checkpoint.topic_id != topic_id:
            checkpoint.gap = Gap("the topic was deleted and made again", topic_id, 0)
        elif checkpoint.offset < start:
            reason = f"retention removed offsets {checkpoint.offset} to {start - 1} unread"
            checkpoint.gap = Gap(reason, topic_id, start)
        elif checkpoint.offset > end:
            reason = f"the log was cut back from offset {checkpoint.offset} to {end}"
            checkpoint.gap = Gap(reason, topic_id, end)
        else:
            return
        self._commit(self._turn())

    def _first_checkpoint(self, topic_id: str, start: int) -> Checkpoint:
        if start:
            logger.warning(
                "partition %d has no stored state, and the topic retains it only from offset %d:"
                " counts and histories will lack what came before",
                self.number,
                start,
            )
        restarts = self._deployment.control.restarts()
        return Checkpoint(topic_id, start, self.number, restarts=restarts, missed=start)

    def _turn(self) -> Turn:
        return Turn(self._shard, self.checkpoint, self._lexicons)

    def _commit(self, turn: Turn) -> None:
        state = self.checkpoint.encode()
        store = self._deployment.store
        self._revision = store.commit(self._shard, self._revision, state, turn.write)

    def _add_fates(self, fates: Fates) -> None:
        for (_, fate), count in fates.items():
            self.checkpoint.fates[fate] = self.checkpoint.fates.get(fate, 0) + count

    def _report_fates(self, fates: Fates) -> None:
        for (event_type, fate), count in fates.items():
            metrics.EVENTS.labels(self._worker, event_type, fate).inc(count)
