"""The log on Kafka."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.admin import ConfigResource

from clickloop.backends.kafka_client import (
    CONSUMER_OPTIONS,
    TIMEOUT_MS,
    as_records,
    client_options,
    connect,
    failures,
)
from clickloop.backends.kafka_producer import BatchProducer
from clickloop.backends.kafka_subscription import KafkaSubscription
from clickloop.backends.log import Identity, Letter, Record, Retention, Topic
from clickloop.clock import MILLISECOND
from clickloop.errors import BadInput, NoSuchTopic, Unavailable
from clickloop.settings import Settings

_ARRIVAL_TIME = {"message.timestamp.type": "LogAppendTime"}
_CONFIGS_READ = [*_ARRIVAL_TIME, "cleanup.policy", "retention.ms", "retention.bytes"]
_MAX_REPLICAS = 3


class KafkaLog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        options = client_options(settings) | {"request_timeout_ms": TIMEOUT_MS}
        # A consumer waits out this pause whenever it turns to a topic that it does not know.
        consumer = options | CONSUMER_OPTIONS | {"retry_backoff_ms": 10}
        self._admin = _Client(KafkaAdminClient, options)
        self._producer = _Client(BatchProducer, options)
        self._reader = _Client(KafkaConsumer, consumer | {"fetch_max_wait_ms": 0})
        # End offsets past open transactions: an accepted event behind one is still lag.
        self._offsets = _Client(KafkaConsumer, consumer | {"isolation_level": "read_uncommitted"})

    def create(self, topics: Sequence[Topic]) -> None:
        with self._admin.use() as admin:
            described = admin.describe_topics([topic.name for topic in topics])
            existing = {each["name"] for each in described if not each["error_code"]}
            if missing := [topic for topic in topics if topic.name not in existing]:
                _create(admin, missing)
            if existing:
                _check(admin, [topic for topic in topics if topic.name in existing])

    def identify(self, topic: str) -> Identity:
        with self._admin.use() as admin:
            (described,) = admin.describe_topics([topic])
        if described["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            raise NoSuchTopic(f"the topic {topic} does not exist")
        if described["error_code"]:
            reason = errors.for_code(described["error_code"]).message
            raise Unavailable(f"Kafka cannot describe the topic {topic}: {reason}")
        return Identity(str(described["topic_id"]), len(described["partitions"]))

    def retention(self, topic: str) -> Retention:
        with self._admin.use() as admin:
            config = _configs(admin, [topic])[topic]
        span, size = (max(int(config.get(f"retention.{unit}", 0)), 0) for unit in ("ms", "bytes"))
        return Retention(span * MILLISECOND or None, size or None)

    def starts(self, topic: str, partitions: int) -> list[int]:
        return self._list_offsets(KafkaConsumer.beginning_offsets, topic, partitions)

    def ends(self, topic: str, partitions: int) -> list[int]:
        return self._list_offsets(KafkaConsumer.end_offsets, topic, partitions)

    def append(self, topic: str, letters: Sequence[Letter]) -> list[int]:
        with self._producer.use() as producer:
            offsets: list[int] = producer.append(topic, letters)
        return offsets

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Record]:
        where = TopicPartition(topic, partition)
        start = max(start, self.starts(topic, partition + 1)[partition])
        while start < end:
            with self._reader.use() as reader:
                page, start = _fetch(reader, where, start)
            yield from (record for record in page if record.offset < end)

    def subscribe(self, topic: str, group: str) -> KafkaSubscription:
        return KafkaSubscription(self._settings, topic, group)

    def close(self) -> None:
        for client in self._producer, self._reader, self._offsets, self._admin:
            client.close()

    def _list_offsets(self, ask: Callable[..., Any], topic: str, partitions: int) -> list[int]:
        wanted = [TopicPartition(topic, partition) for partition in range(partitions)]
        with self._offsets.use() as consumer:
            try:
                offsets = ask(consumer, wanted, timeout_ms=TIMEOUT_MS)
                return [offsets[each] for each in wanted]
            except KeyError:  # a partition so new that its broker has not heard of it
                raise Unavailable(f"Kafka has no offsets yet for part of {topic}") from None


class _Client:
    """A client that connects at first use, serves one thread at a time, and is replaced when it
    fails, as its view of the topics or its sequence numbers may then be stale for good."""

    def __init__(self, kind: type, options: dict[str, Any]) -> None:
        self._kind = kind
        self._options = options
        self._client: Any = None
        self._lock = threading.Lock()

    @contextmanager
    def use(self) -> Iterator[Any]:
        if not self._lock.acquire(timeout=2 * TIMEOUT_MS / 1_000):
            raise Unavailable("Kafka is not answering")
        try:
            with failures():
                self._client = self._client or connect(self._kind, self._options)
                yield self._client
        except Unavailable:
            self.close()
            raise
        finally:
            self._lock.release()

    def close(self) -> None:
        client, self._client = self._client, None
        with suppress(errors.KafkaError):
            if client:
                client.close()


def _create(admin: Any, topics: list[Topic]) -> None:
    replicas = min(len(admin.describe_cluster()["brokers"]), _MAX_REPLICAS)
    shared = _ARRIVAL_TIME | {"min.insync.replicas": str(max(replicas - 1, 1))}
    wanted = {}
    for topic in topics:
        if topic.retention is None:
            cleanup = {"cleanup.policy": "compact"}
        else:
            retention = str(topic.retention // MILLISECOND)
            cleanup = {"cleanup.policy": "delete", "retention.ms": retention}
        wanted[topic.name] = {
            "num_partitions": topic.partitions,
            "replication_factor": replicas,
            "configs": shared | cleanup,
        }
    for result in admin.create_topics(wanted, raise_errors=False)["topics"]:
        if result["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
            raise BadInput(f"Kafka would not create {result['name']}: {result['error_message']}")
    admin.wait_for_topics(list(wanted))


def _check(admin: Any, topics: list[Topic]) -> None:
    """Topics that someone else made must keep arrival times, and lose no key to the cleaner."""
    configs = _configs(admin, [topic.name for topic in topics])
    for topic in topics:
        needed = _ARRIVAL_TIME | {
            "cleanup.policy": "compact" if topic.retention is None else "delete"
        }
        actual = configs[topic.name]
        if wrong := {name: value for name, value in needed.items() if actual.get(name) != value}:
            change = ConfigResource("topic", topic.name, wrong)
            if admin.alter_configs([change])["topic"][topic.name] != "OK":
                raise BadInput(f"the topic {topic.name} needs {wrong}, and Kafka would not set it")


def _configs(admin: Any, topics: list[str]) -> dict[str, dict[str, str]]:
    resources = [ConfigResource("topic", topic, _CONFIGS_READ) for topic in topics]
    described = admin.describe_configs(resources, config_filter="all")["topic"]
    return {topic: {n: each["value"] for n, each in described[topic].items()} for topic in topics}


def _fetch(reader: Any, where: TopicPartition, start: int) -> tuple[list[Record], int]:
    """The next records from `start`, and the offset after them."""
    if reader.assignment() != {where}:
        reader.assign([where])
    reader.seek(where, start)
    deadline = time.monotonic() + TIMEOUT_MS / 1_000
    while time.monotonic() < deadline:
        fetched = reader.poll(timeout_ms=100).get(where, ())
        if (position := reader.position(where, timeout_ms=TIMEOUT_MS) or 0) > start:
            return as_records(fetched), position
    raise Unavailable(f"Kafka gave no records of {where.topic}")
