"""A partition of the events topic, as the home of its users' state."""

from bisect import bisect_left
from collections.abc import Sequence

from clickloop import metrics
from clickloop.backends.log import Batch
from clickloop.state.checkpoint import Checkpoint, Rebuild, horizon
from clickloop.state.deployment import Deployment
from clickloop.state.layout import OPEN, REPLAYS_IN_REBUILD
from clickloop.workers.join import Join
from clickloop.workers.partition import Fates, Partition
from clickloop.workers.replays import first_sendings
from clickloop.workers.role import Role
from clickloop.workers.routing import Router
from clickloop.workers.sweeper import Sweeper


class Home(Partition):
    def __init__(
        self, deployment: Deployment, role: Role, number: int, topic_id: str, start: int
    ) -> None:
        super().__init__(deployment, role.name, number, topic_id, start)
        self._role = role
        self._sweepers: dict[str, Sweeper] = {}

    def consume(self, batch: Batch) -> None:
        turn, checkpoint = self._turn(), self.checkpoint
        records, end, rebuild = batch.records, batch.end, checkpoint.rebuild
        if rebuild and end > rebuild.until:
            records, end = [each for each in records if each.offset < rebuild.until], rebuild.until

        # 1. Sort the records into events, strays and rejects.
        router = Router(self._deployment, checkpoint)
        router.sort(records)
        events, resent = first_sendings(self._deployment.store, turn, router.events)
        # 2. Join the events with the stored ledgers, in memory.
        join = Join(self._deployment, self._role, turn)
        join.fates.update((event.type, "duplicate") for event in resent)
        join.add(self._role.admit(turn, events, router.refuse), router.refuse)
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
            Join(self._deployment, self._role, turn).erase(pending)
            checkpoint.next_erasure = pending[-1].offset + 1
            self._commit(turn)

    def tick(self, peers: Sequence[Checkpoint | None]) -> None:
        """Move the horizon on, and let records expire."""
        turn, checkpoint = self._turn(), self.checkpoint
        checkpoint.horizon = max(checkpoint.horizon, horizon(checkpoint, peers))

        settings = self._deployment.settings
        for table in self._role.user_tables(checkpoint):
            if due := self._sweep(table, settings.history_retention // 30):
                turn.write.delete[table] += due
        join = Join(self._deployment, self._role, turn)
        join.close(self._sweep(OPEN, settings.lateness // 2))
        self._commit(turn)
        if not checkpoint.rebuild:
            self._report(join)

    def _restart(self, slot: str, recount: bool) -> None:
        turn, checkpoint = self._turn(), self.checkpoint
        topic = self._deployment.topics.events
        start = self._deployment.log.starts(topic, self.number + 1)[self.number]
        cleared = {slot}
        if recount and (checkpoint.rebuild or start < checkpoint.offset):
            rebuild = checkpoint.rebuild = checkpoint.rebuild or Rebuild(set(), checkpoint.offset)
            rebuild.start = start
            cleared = rebuild.slots = rebuild.slots | cleared  # one under way starts again too
            # Slots share ledgers, as an outcome need not name one. So all are derived again.
            turn.write.drop += OPEN, REPLAYS_IN_REBUILD
            checkpoint.offset, checkpoint.marks = start, {}
            checkpoint.clock = checkpoint.horizon = checkpoint.last_stamp = 0
            if not self._role.keeps_histories:
                checkpoint.next_erasure = 0
            self._sweepers.clear()
        for each in cleared:
            self._role.clear(turn, each)
            checkpoint.slots.pop(each, None)
        self._commit(turn)

    def _send(self, router: Router, fates: Fates) -> None:
        router.outbox.forward()
        if not self._role.keeps_histories:
            router.outbox.send_dead_letters()
        fates.update((event.type, "forwarded") for event in router.forwarded)
        fates["unknown", "rejected"] += len(router.outbox.rejected)
        self._add_fates(fates)

    def _sweep(self, table: str, period: int) -> dict[bytes, bytes]:
        if table not in self._sweepers:
            self._sweepers[table] = Sweeper(self._deployment.store, self._shard, table, period)
        return self._sweepers[table].step(self.checkpoint.horizon)

    def _report(self, join: Join) -> None:
        self._report_fates(join.fates)
        for reason, count in join.unmatched.items():
            metrics.UNMATCHED.labels(self._role.name, reason).inc(count)
