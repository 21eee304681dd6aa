"""The ways in which events reach the topic. Each returns once they are there, or raises."""

import json
import subprocess
from contextlib import closing

from kafka import KafkaProducer

from tests.servers import require

CODECS = ("gzip", "snappy", "lz4", "zstd")


def encoded(events):
    return [(event["user"].encode(), json.dumps(event).encode()) for event in events]


def keyed(rig, events):
    rig.reader.send(*events)


def posted(rig, events):
    rig.api.http.post("/v1/events", json=events).raise_for_status()


def unkeyed(rig, events):
    _produce(rig, [(None, value) for _, value in encoded(events)])


def ingested(rig, events):
    _produce(rig, [(None, value) for _, value in encoded(events)], rig.source)


def compressed(codec):
    return lambda rig, events: _produce(rig, encoded(events), compression_type=codec)


def from_kcat(rig, events):
    """librdkafka hashes keys in another way, so most of these land away from home."""
    lines = b"".join(b"%b\t%b\n" % pair for pair in encoded(events))
    command = [require("kcat"), "-P", "-b", rig.kafka.bootstrap, "-t", rig.topic, "-K", "\t"]
    subprocess.run([*command, "-X", "acks=all"], input=lines, check=True, timeout=60)


def between_aborted_transactions(rig, events):
    """The aborted ones would each count, had they been committed."""
    aborted = [event | {"id": f"aborted-{event['id']}"} for event in events[:200]]
    with closing(_producer(rig, transactional_id=rig.topic)) as producer:
        producer.init_transactions()
        for batch in aborted, events, aborted:
            producer.begin_transaction()
            _send(producer, rig.topic, encoded(batch))
            (producer.commit_transaction if batch is events else producer.abort_transaction)()


SENDERS = {
    "keyed": keyed,
    "posted": posted,
    "unkeyed": unkeyed,
    "ingested": ingested,
    "kcat": from_kcat,
    "transactions": between_aborted_transactions,
} | {codec: compressed(codec) for codec in CODECS}
NEEDS = {"posted": "api", "ingested": "ingest"}


def _producer(rig, **options):
    return KafkaProducer(
        bootstrap_servers=rig.kafka.bootstrap.split(","),
        linger_ms=5,
        request_timeout_ms=5_000,
        delivery_timeout_ms=20_000,
        **options,
    )


def _produce(rig, pairs, topic=None, **options):
    with closing(_producer(rig, **options)) as producer:
        _send(producer, topic or rig.topic, pairs)


def _send(producer, topic, pairs):
    for future in [producer.send(topic, value, key) for key, value in pairs]:
        future.get(timeout=30)
