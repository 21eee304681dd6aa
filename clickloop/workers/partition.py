"""One partition's state under one worker. Every change to it ends in `_commit`."""

import logging
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from clickloop import metrics
from clickloop.backends.log import Batch
from clickloop.state.checkpoint import Checkpoint, Gap, Rebuild, decode_checkpoint, horizon
from clickloop.state.deployment import Deployment
from clickloop.state.layout import OPEN, worker_shard
from clickloop.workers.join import Join
from clickloop.workers.role import Role, Turn
from clickloop.workers.routing import Router
from clickloop.workers.sweeper import Sweeper

logger = logging.getLogger(__name__)


class Partition:
    """Methods raise `Superseded` or `Unavailable`. The object is then spoilt: load another."""

    def __init__(
        self, deployment: Deployment, role: Role, number: int, topic_id: str, start: int
    ) -> None:
        self.number = number
        self._deployment = deployment
        self._role = role
        self._shard = worker_shard(role.name, number)
        self._sweepers: dict[str, Sweeper] = {}
        self._revision, state = deployment.store.heads([self._shard])[0]
        self.checkpoint = decode_checkpoint(state) or self._first_checkpoint(topic_id, start)

    def consume(self, batch: Batch) -> None:
        """Count a batch that starts at the checkpoint's offset, exactly once."""
        turn, checkpoint = self._turn(), self.checkpoint
        records, end, rebuild = batch.records, batch.end, checkpoint.rebuild
        if rebuild and end > rebuild.until:
            records, end = [each for each in records if each.offset < rebuild.until], rebuild.until

        # 1. Sort the records into events, strays and rejects.
        router = Router(self._deployment, self.number, checkpoint)
        router.sort(records)
        # 2. Join the events with the stored ledgers, in memory.
        join = Join(self._deployment, self._role, turn)
        join.add(self._role.admit(turn, router.events, router.refuse), router.refuse)
        # 3. Send strays home and rejects to the dead-letter topic, and wait for both.
        if not rebuild:
            self._send(router, join.fates)
        # 4. Write the changes and the next offset in one step, if the revision is still ours.
        checkpoint.offset = end
        if rebuild and end >= rebuild.until:
            checkpoint.rebuild = None
        self._commit(turn)
        # 5. Report it.
        if not rebuild:
            self._report(join)

    def obey(self) -> None:
        """Carry out the resets, rebuilds and erasures that the control topic asks for."""
        control, checkpoint = self._deployment.control, self.checkpoint
        if checkpoint.control_id != control.id:
            checkpoint.control_id, checkpoint.next_erasure = control.id, 0
        for slot, asked_at in control.restarts().items():
            if (done_at := checkpoint.restarts.get(slot, 0)) < asked_at:
                checkpoint.restarts[slot] = asked_at
                self._restart(slot, recount=done_at < control.recounts.get(slot, 0))

        erasures = control.erasures.get(self.number, [])
        pending = erasures[bisect_left(erasures, (checkpoint.next_erasure,)) :]
        if not self._role.keeps_histories:
            pending = [each for each in pending if each.until < checkpoint.horizon]
        if pending:
            turn = self._turn()
            Join(self._deployment, self._role, turn).erase([each.user_key for each in pending])
            checkpoint.next_erasure = pending[-1].offset + 1
            self._commit(turn)

    def tick(self, caught_up_at: int | None, peers: Sequence[Checkpoint | None]) -> None:
        """Move the clocks on and let records expire. The commit also reveals a rollback."""
        turn, checkpoint = self._turn(), self.checkpoint
        checkpoint.clock = max(checkpoint.clock, caught_up_at or 0)
        checkpoint.horizon = max(checkpoint.horizon, horizon(self.number, checkpoint, peers))

        settings = self._deployment.settings
        for table in self._role.user_tables(checkpoint):
            if due := self._sweep(table, settings.history_retention // 30):
                turn.write.delete[table] += due
        join = Join(self._deployment, self._role, turn)
        join.close(self._sweep(OPEN, settings.lateness // 2))
        self._commit(turn)
        if not checkpoint.rebuild:
            self._report(join)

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
        control = self._deployment.control
        return Checkpoint(topic_id, start, restarts=control.restarts(), missed=start)

    def _restart(self, slot: str, recount: bool) -> None:
        turn, checkpoint = self._turn(), self.checkpoint
        self._role.clear(turn, slot)
        checkpoint.slots.pop(slot, None)
        topic = self._deployment.topics.events
        start = self._deployment.log.starts(topic, self.number + 1)[self.number]
        if recount and start < checkpoint.offset:
            # Slots share ledgers, as an outcome need not name one. So all are derived again.
            turn.write.drop.append(OPEN)
            rebuild = checkpoint.rebuild = checkpoint.rebuild or Rebuild(set(), checkpoint.offset)
            rebuild.slots.add(slot)
            checkpoint.offset, checkpoint.marks = start, {}
            checkpoint.clock = checkpoint.horizon = checkpoint.last_stamp = 0
            if not self._role.keeps_histories:
                checkpoint.next_erasure = 0
            self._sweepers.clear()
        self._commit(turn)

    def _send(self, router: Router, fates: Counter[tuple[str, str]]) -> None:
        router.forward()
        if not self._role.keeps_histories:
            router.send_dead_letters()
        fates.update((event.type, "forwarded") for event in router.forwarded)
        fates["unknown", "rejected"] += len(router.rejected)
        for (_, fate), count in fates.items():
            self.checkpoint.fates[fate] = self.checkpoint.fates.get(fate, 0) + count

    def _sweep(self, table: str, period: int) -> dict[bytes, bytes]:
        if table not in self._sweepers:
            self._sweepers[table] = Sweeper(self._deployment.store, self._shard, table, period)
        return self._sweepers[table].step(self.checkpoint.horizon)

    def _turn(self) -> Turn:
        return Turn(self._shard, self.checkpoint)

    def _commit(self, turn: Turn) -> None:
        state = self.checkpoint.encode()
        store = self._deployment.store
        self._revision = store.commit(self._shard, self._revision, state, turn.write)

    def _report(self, join: Join) -> None:
        for (event_type, fate), count in join.fates.items():
            metrics.EVENTS.labels(self._role.name, event_type, fate).inc(count)
        for reason, count in join.unmatched.items():
            metrics.UNMATCHED.labels(self._role.name, reason).inc(count)
