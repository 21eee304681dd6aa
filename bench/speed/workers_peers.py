"""The workers' peers. Each runs as a process of its own: `python -m bench.speed.workers_peers JOB`.

It prints one line at its first event, another once its last is committed, and then its results.
"""

import gc
import sys
from collections.abc import Iterator
from urllib.parse import urlsplit
from uuid import uuid4

import msgspec
import redis
from kafka import KafkaConsumer
from kafka.consumer.fetcher import ConsumerRecord
from msgspec import Struct

from bench.speed.workers_joins import JOINS


class Job(Struct):
    peer: str
    join: str
    is_deers: bool
    kafka: str
    redis: str
    topic: str
    events: int
    folder: str
    checked_users: list[str]


Found = tuple[dict[str, list[int]], dict[str, bytes]]  # counts, and the checked users' states


def say(line: str) -> None:
    print(line, flush=True)


def records(job: Job) -> Iterator[ConsumerRecord]:
    consumer = KafkaConsumer(
        job.topic,
        bootstrap_servers=job.kafka,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        max_poll_records=20_000,
        metrics_enabled=False,
    )
    left = job.events
    while left:
        for fetched in consumer.poll(timeout_ms=1_000).values():
            if left == job.events:
                say("started")
            left -= len(fetched)
            yield from fetched
    say("done")
    consumer.close()


def bare_consumer(job: Job) -> Found:
    """Reads the records, and does nothing with them."""
    for _ in records(job):
        pass
    return {}, {}


def per_event_loop(job: Job) -> Found:
    """Two calls an event: read the state; write it, the counts and the offset in a transaction."""
    server, step = redis.Redis.from_url(job.redis), JOINS[job.join].step
    for record in records(job):
        state, counted = step(server.get(record.key), record.value, job.is_deers)
        write = server.pipeline()
        write.set(record.key, state, ex=30 * 86_400)
        for item, successes, failures in counted:
            if successes:
                write.hincrby("successes", item, successes)
            write.hincrby("failures", item, failures)
        write.hset("offsets", record.partition, record.offset + 1)
        write.execute()
    successes, failures = server.hgetall("successes"), server.hgetall("failures")
    counts = {item.decode(): [int(successes.get(item, 0)), int(n)] for item, n in failures.items()}
    return counts, dict(zip(job.checked_users, server.mget(job.checked_users), strict=True))


def quix(job: Job) -> Found:
    """State is kept by key, so the counts take a `group_by` from users to items.

    That state is in the process's own RocksDB. With the same join, a sink copies it to Redis, where
    an API can read it. With the minimal join even that is left out.
    """
    from quixstreams import Application
    from quixstreams.sinks.community.redis import RedisSink
    from quixstreams.state.rocksdb import RocksDBOptions

    app = Application(
        job.kafka,
        consumer_group=f"{job.topic}-{uuid4().hex[:8]}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,  # counts wait for two commits, and an idle wait would count against it
        state_dir=job.folder,
        rocksdb_options=RocksDBOptions(dumps=msgspec.msgpack.encode, loads=msgspec.msgpack.decode),
        loglevel="WARNING",
    )
    step, checked = JOINS[job.join].step, {user.encode() for user in job.checked_users}
    counts, states = {}, {}
    unfinished = job.events  # events, and the changes of counts that they have sent on
    is_started = False

    def finish(more: int) -> None:
        nonlocal unfinished
        unfinished += more - 1
        if not unfinished:
            app.stop()

    def join(record, key, _timestamp, _headers, state):
        nonlocal is_started
        if not is_started:
            is_started = True
            say("started")
        packed, counted = step(state.get_bytes("state"), record, job.is_deers)
        state.set_bytes("state", packed)
        if key in checked:
            states[key.decode()] = packed
        finish(len(counted))
        return packed if job.is_deers else counted

    def count(change, state):
        item, successes, failures = change
        before = state.get("counts", (0, 0))
        counts[item] = [before[0] + successes, before[1] + failures]
        state.set("counts", counts[item])
        finish(0)
        return b"%d %d" % tuple(counts[item])

    events = app.dataframe(app.topic(job.topic, value_deserializer="bytes"))
    results = events.apply(join, stateful=True, metadata=True, expand=not job.is_deers)
    if not job.is_deers:
        by_item = results.group_by(lambda change: change[0], name="item")
        results = by_item.apply(count, stateful=True)
    if job.join == "same":
        address = urlsplit(job.redis)
        results.sink(RedisSink(address.hostname, address.port, db=0, value_serializer=bytes))
    app.run()
    say("done")
    return counts, states


PEERS = {"bare": bare_consumer, "loop": per_event_loop, "quix": quix}

if __name__ == "__main__":
    job = msgspec.json.decode(sys.argv[1], type=Job)
    gc.freeze()
    gc.set_threshold(500_000)  # clickloop's workers, too, seldom collect
    counts, states = PEERS[job.peer](job)
    histories = {user: JOINS[job.join].history(state) for user, state in states.items() if state}
    say(msgspec.json.encode([counts, histories]).decode())
