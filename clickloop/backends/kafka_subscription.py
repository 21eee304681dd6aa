"""A member of a Kafka consumer group that takes its positions from the caller alone."""

import time
from collections.abc import Collection, Mapping

from kafka import (
    ConsumerRebalanceListener,
    KafkaConsumer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.structs import MemberState

from clickloop.backends.kafka_client import (
    CONSUMER_OPTIONS,
    TIMEOUT_MS,
    as_records,
    client_options,
    connect,
    failures,
)
from clickloop.backends.log import Batch
from clickloop.clock import MILLISECOND
from clickloop.errors import Unavailable
from clickloop.settings import Settings

_JOIN_SECONDS = 5.0
_OUTSIDE_SECONDS = 90.0  # longer than any rebalance
_TOP_UP_MS = 10

_Fetched = dict[TopicPartition, list[object]]


class KafkaSubscription(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, settings: Settings, topic: str, group: str) -> None:
        self._topic = topic
        self._positions: dict[int, int | None] = {}
        self._member_at = time.monotonic()
        session_ms = settings.session_timeout // MILLISECOND
        membership = {
            "group_id": group,
            "session_timeout_ms": session_ms,
            "heartbeat_interval_ms": min(session_ms // 4, 1_000),
            "request_timeout_ms": session_ms + TIMEOUT_MS,
            "max_poll_interval_ms": max(60_000, session_ms),
        }
        options = client_options(settings) | CONSUMER_OPTIONS | membership
        self._consumer = connect(KafkaConsumer, options)
        self._consumer.subscribe([topic], listener=self)

    def poll(self, timeout: float) -> dict[int, Batch]:
        deadline = time.monotonic() + _JOIN_SECONDS
        with failures():
            fetched = self._fetch(timeout)
            # The client throws away a join that ends between two polls.
            while not fetched and self._is_joining() and time.monotonic() < deadline:
                fetched = self._fetch(timeout)
            if not self._is_joining():
                self._member_at = time.monotonic()
            elif time.monotonic() > self._member_at + _OUTSIDE_SECONDS:
                raise Unavailable("Kafka does not let this worker join its consumer group")

            batches = {}
            for partition, start in self.positions().items():
                if start is None:
                    continue
                where = self._where(partition)
                if records := as_records(fetched.get(where, ())):
                    end = records[-1].offset + 1
                else:  # transaction markers and aborted records move the position too
                    end = self._consumer.position(where, timeout_ms=0) or start
                if end > start:
                    batches[partition] = Batch(start, end, records)
                    self._positions[partition] = end
        return batches

    def positions(self) -> dict[int, int | None]:
        return dict(self._positions)

    def seek(self, partition: int, offset: int | None) -> None:
        where = self._where(partition)
        if where not in self._consumer.assignment():
            return  # a rebalance has just taken it
        self._consumer.seek(where, offset or 0)
        (self._consumer.pause if offset is None else self._consumer.resume)(where)
        self._positions[partition] = offset

    def announce(self, offsets: Mapping[int, int]) -> None:
        ours = {
            self._where(partition): OffsetAndMetadata(offset, "", -1)
            for partition, offset in offsets.items()
            if partition in self._positions
        }
        if ours and not self._is_joining():
            with failures():
                self._consumer.commit_async(ours)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1_000)

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        for where in assigned:
            self.seek(where.partition, None)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        # When new metadata has prompted the join, and a poll times out during it, the client
        # forgets to finish it and stays outside the group for good. This makes it remember.
        self._consumer._coordinator.request_rejoin()
        for where in revoked:
            self._positions.pop(where.partition, None)

    def _fetch(self, timeout: float) -> _Fetched:
        try:
            return self._poll_latest(timeout * 1_000)
        except errors.KafkaError as error:
            # Records may be gone with it. The caller looks at each partition's extent before it
            # gives a position again.
            for partition in self.positions():
                self.seek(partition, None)
            if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
                return {}
            raise

    def _poll_latest(self, timeout_ms: float) -> _Fetched:
        """What the client fetched ahead is as old as the last poll, and taking it fetches ahead
        again. Without a second poll, a busy worker would stay a round behind."""
        was_fetched_ahead = bool(self._consumer._fetcher._completed_fetches)
        fetched: _Fetched = self._consumer.poll(timeout_ms)
        room = self._consumer.config["max_poll_records"] - sum(map(len, fetched.values()))
        if was_fetched_ahead and fetched and room > 0:
            for where, records in self._consumer.poll(min(timeout_ms, _TOP_UP_MS), room).items():
                fetched.setdefault(where, []).extend(records)
        return fetched

    def _is_joining(self) -> bool:
        return bool(self._consumer.group_metadata().state != MemberState.STABLE)

    def _where(self, partition: int) -> TopicPartition:
        return TopicPartition(self._topic, partition)
