"""A consumer whose polls give `Record`s, and that does its bookkeeping by batch, not by record.

Checksums, transactions, positions and the reading of each record stay the library's business.
"""

from collections.abc import Iterator
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.legacy_records import LegacyRecordBatch

from clickloop.backends.log import Record
from clickloop.clock import MILLISECOND

Fetched = dict[TopicPartition, list[Record]]

_TOP_UP_MS = 10


class BatchConsumer(KafkaConsumer):  # type: ignore[misc]
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._fetcher.PartitionRecords = _PartitionRecords

    def poll_latest(self, timeout_ms: float) -> Fetched:
        """`poll`, but not a round behind.

        What was fetched ahead is as old as the last poll, and taking it fetches ahead again. Only
        a poll that waits for its fetch ends that.
        """
        was_fetched_ahead = bool(self._fetcher._completed_fetches)
        fetched: Fetched = self.poll(timeout_ms)
        count = sum(map(len, fetched.values()))
        if was_fetched_ahead and 0 < count < self.config["max_poll_records"]:
            for where, records in self.poll(min(timeout_ms, _TOP_UP_MS)).items():
                fetched.setdefault(where, []).extend(records)
        return fetched


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """What one fetch brought for one partition."""

    def __init__(self, offset: int, where: TopicPartition, batches: Any, **options: Any) -> None:
        super().__init__(offset, where, _FoldedBatches(batches), **options)

    def take(self, count: int) -> list[Record]:
        """Whole batches, until there are that many records. The first may begin too early."""
        records: list[Record] = []
        while len(records) < count and (taken := super().take(1)):
            records += taken[0].value
        if records and records[0].offset < self.fetch_offset:
            return [record for record in records if record.offset >= self.fetch_offset]
        return records


class _FoldedBatches:
    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def next_batch(self) -> Any:
        if (batch := self._batches.next_batch()) is not None:
            batch.__class__ = _FOLDED[type(batch)]  # a proxy would cost more than it saves
        return batch


class _Folded:
    """A batch that seems to hold only its last record, with all of its records for a value."""

    __slots__ = ()

    def __iter__(self) -> Iterator[DefaultRecord]:
        read = super().__iter__().__next__  # type: ignore[misc]
        records = [
            Record(each.offset, (each.timestamp or 0) * MILLISECOND, each.key, each.value or b"")
            for each in iter(read, None)
        ]
        if records:
            yield DefaultRecord(1, records[-1].offset, 0, 0, None, records, [])


_FOLDED = {
    kind: type(f"Folded{kind.__name__}", (_Folded, kind), {"__slots__": ()})
    for kind in (DefaultRecordBatch, LegacyRecordBatch)
}
