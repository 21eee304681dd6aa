"""The one consume-and-commit loop.

It keeps nothing that it cannot read again. Whatever goes wrong, a partition is dropped, loaded
from the store, and read on from the offset that is stored there.
"""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from clickloop import clock, metrics
from clickloop.backends.log import Batch, Subscription
from clickloop.backends.store import Superseded
from clickloop.errors import Unavailable
from clickloop.health import Health
from clickloop.state.checkpoint import Checkpoint, read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.layout import ingest_worker
from clickloop.workers.home import Home
from clickloop.workers.partition import Partition
from clickloop.workers.role import Role

TICK_SECONDS = 1.0
POLL_SECONDS = 0.25
GATHER_SECONDS = 0.06  # between rounds, so that light traffic still comes in batches
RETRY_SECONDS = 0.5
COLLECT_SECONDS = 1.0


Load = Callable[[int, str, int], Partition]  # from its number, its topic's id and its first offset


class Loop:
    def __init__(
        self, deployment: Deployment, worker: str, topic: str, load: Load, health: Health
    ) -> None:
        self.worker = worker
        self.group = f"{deployment.settings.name}.{worker}"
        self._deployment = deployment
        self._topic = topic
        self._load = load
        self._health = health
        self._partitions: dict[int, Partition] = {}
        self._next_tick = 0.0

    @classmethod
    def over_events(cls, deployment: Deployment, role: Role, health: Health) -> "Loop":
        load = partial(Home, deployment, role)
        return cls(deployment, role.name, deployment.topics.events, load, health)

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set. An outage of the log or the store is waited out."""
        # Collecting by count would walk each batch several times, and only the Kafka client makes
        # cycles. So it is done by time.
        gc.freeze()
        gc.disable()
        next_collection = 0.0
        subscription = None
        while not stop.is_set() and subscription is None:
            with self._outages(stop):
                self._deployment.log.identify(self._topic)  # or the wait for it would be silent
                subscription = self._deployment.log.subscribe(self._topic, self.group)
        if subscription is None:
            return
        with closing(subscription):
            while not stop.is_set():
                started = time.monotonic()
                with self._outages(stop):
                    self.turn(subscription)
                if started >= next_collection:
                    gc.collect()
                    next_collection = started + COLLECT_SECONDS
                stop.wait(started + GATHER_SECONDS - time.monotonic())

    def turn(self, subscription: Subscription) -> None:
        """One round: poll, count what came, and now and then tend the timers."""
        batches = subscription.poll(POLL_SECONDS)
        self._health.beat()
        positions = subscription.positions()
        self._partitions = {n: each for n, each in self._partitions.items() if n in positions}
        adrift = any(
            position is None and not self._is_halted(number)
            for number, position in positions.items()
        )
        due = adrift or time.monotonic() >= self._next_tick
        if not (batches or due):
            return

        # Read after the poll, so that whatever was ordered before these records is obeyed first.
        self._deployment.control.refresh()
        topic_id, count = self._deployment.log.identify(self._topic)
        for number, batch in batches.items():
            with self._revision_check(number):
                self._consume(number, batch, topic_id)
        if due:
            self._tick(subscription, topic_id, count)
        for number, position in subscription.positions().items():
            partition = self._partitions.get(number)
            wanted = partition.checkpoint.offset if partition else None
            wanted = None if self._is_halted(number) else wanted
            if position != wanted:
                subscription.seek(number, wanted)

    def _consume(self, number: int, batch: Batch, topic_id: str) -> None:
        if (partition := self._partitions.get(number)) is None:
            return
        partition.obey()
        checkpoint = partition.checkpoint
        if checkpoint.gap or (checkpoint.topic_id, checkpoint.offset) != (topic_id, batch.start):
            return
        with metrics.BATCH_SECONDS.labels(self.worker).time():
            partition.consume(batch)
        if batch.records:
            waited = (clock.now() - batch.records[0].arrived) / clock.SECOND
            metrics.FRESHNESS.labels(self.worker).observe(waited)

    def _tick(self, subscription: Subscription, topic_id: str, count: int) -> None:
        log, numbers = self._deployment.log, [n for n in subscription.positions() if n < count]
        starts = log.starts(self._topic, count)
        for number in numbers:
            if number not in self._partitions:
                self._partitions[number] = self._load(number, topic_id, starts[number])
        peers = self._peers(topic_id, count)
        # After the checkpoints, none of which can then be past its end; and after the time, so
        # that a partition at its end has had every record up to that time.
        now = clock.now()
        ends = log.ends(self._topic, count)
        for number in numbers:
            with self._revision_check(number):
                partition = self._partitions[number]
                partition.check_extent(topic_id, starts[number], ends[number])
                partition.obey()
                checkpoint = partition.checkpoint
                if checkpoint.offset >= ends[number] and not checkpoint.gap:
                    checkpoint.clock = max(checkpoint.clock, now)
                partition.tick(peers)

        offsets = {
            n: self._partitions[n].checkpoint.offset for n in numbers if n in self._partitions
        }
        subscription.announce(offsets)
        lag = sum(max(ends[number] - offset, 0) for number, offset in offsets.items())
        metrics.WORKER_LAG.labels(self.worker).set(lag)
        self._health.report(self._halt_notice())
        self._next_tick = time.monotonic() + TICK_SECONDS

    def _peers(self, topic_id: str, count: int) -> list[Checkpoint | None]:
        """The checkpoint of every partition from which a record may be forwarded."""
        store = self._deployment.store
        own = read_checkpoints(store, self.worker, count)
        peers = [each if each and each.topic_id == topic_id else None for each in own]
        for topic, source in self._deployment.control.sources.items():
            peers += read_checkpoints(store, ingest_worker(topic), source.partitions)
        return peers

    def _is_halted(self, number: int) -> bool:
        return number in self._partitions and self._partitions[number].checkpoint.gap is not None

    def _halt_notice(self) -> str | None:
        for number, partition in self._partitions.items():
            if gap := partition.checkpoint.gap:
                return gap.notice(number)
        return None

    @contextmanager
    def _revision_check(self, number: int) -> Iterator[None]:
        try:
            yield
        except Superseded:
            metrics.SUPERSEDED.labels(self.worker).inc()
            del self._partitions[number]

    @contextmanager
    def _outages(self, stop: threading.Event) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            self._partitions.clear()
            self._next_tick = 0.0
            self._health.beat()
            self._health.report(str(error))
            stop.wait(RETRY_SECONDS)
