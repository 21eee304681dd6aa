"""kafka-python's producer, handed whole batches. Its `send` costs five times as much a record."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors
from kafka.producer.producer_batch import ProducerBatch
from kafka.record import MemoryRecordsBuilder

from clickloop.backends.kafka_client import TIMEOUT_MS
from clickloop.backends.log import Letter

BATCH_BYTES = 64 * 1024  # before compression

_OPTIONS = {
    "allow_auto_create_topics": False,
    "compression_type": "lz4",
    "delivery_timeout_ms": TIMEOUT_MS + 1_000,
    "linger_ms": 0,
    "max_block_ms": TIMEOUT_MS,
    "metrics_enabled": False,
}


class BatchProducer(KafkaProducer):  # type: ignore[misc]
    """For one thread at a time. Leaders, retries and idempotence stay the library's business."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, **_OPTIONS)
        # Only the futures of single records learn how the halves of a split batch fared.
        self._sender._can_split = lambda batch, error: False

    def append(self, topic: str, letters: Sequence[Letter]) -> list[int]:
        """Their offsets, once all are durable. Raises `KafkaError`."""
        by_partition: defaultdict[int, list[Letter]] = defaultdict(list)
        for letter in letters:
            by_partition[letter[0]].append(letter)
        if absent := by_partition.keys() - self.partitions_for(topic):
            raise errors.UnknownTopicOrPartitionError(f"{topic} has no partition {min(absent)}")
        batches = {
            partition: list(self._batches_of(TopicPartition(topic, partition), own))
            for partition, own in by_partition.items()
        }
        self._hand_over([batch for own in batches.values() for batch in own])
        offsets = {partition: _offsets(own) for partition, own in batches.items()}
        return [next(offsets[partition]) for partition, _, _ in letters]

    def close(self, timeout: float = 0, null_logger: bool = False) -> None:
        super().close(timeout, null_logger)

    def flush(self, timeout: float | None = None) -> None:
        """`append` has waited already, and `close` would stay open if waiting again failed."""

    def _batches_of(self, where: TopicPartition, letters: list[Letter]) -> Iterator[ProducerBatch]:
        config, stamp = self._accumulator.config, time.time_ns() // 1_000_000
        layout = config["message_version"], config["compression_attrs"], BATCH_BYTES
        records = MemoryRecordsBuilder(*layout)
        for _, key, value in letters:
            while not records.append(stamp, key, value, ()):  # an empty batch takes any record
                yield ProducerBatch(where, records)
                records = MemoryRecordsBuilder(*layout)
        yield ProducerBatch(where, records)

    def _hand_over(self, batches: list[ProducerBatch]) -> None:
        queues = self._accumulator
        for batch in batches:
            with queues._tp_lock(batch.topic_partition):
                queues._incomplete.add(batch)
                queues._batches[batch.topic_partition].append(batch)
        self._sender.wakeup()


def _offsets(batches: list[ProducerBatch]) -> Iterator[int]:
    for batch in batches:
        if not batch.produce_future.wait(TIMEOUT_MS / 1_000):
            raise errors.KafkaTimeoutError("no acknowledgement came in time")
        first, _, error_of = batch.produce_future.value  # the future succeeds either way
        if error_of:
            raise error_of(0)
        yield from range(first, first + batch.record_count)
