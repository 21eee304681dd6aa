"""One contract for every log, and one for every store."""

import asyncio
import sqlite3
import time
from contextlib import closing
from random import Random

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from clickloop.backends import kafka_log, kafka_subscription
from clickloop.backends.kafka_log import KafkaLog
from clickloop.backends.log import Topic
from clickloop.backends.redis_store import RedisStore
from clickloop.backends.sqlite_log import SqliteLog
from clickloop.backends.sqlite_store import SqliteStore
from clickloop.backends.store import Superseded, Write
from clickloop.clock import DAY, MINUTE, now
from clickloop.errors import BadInput, NoSuchTopic, Unavailable
from clickloop.settings import Settings
from tests.support.site import eventually, unique_name


@pytest.fixture(params=["sqlite", "redis", "valkey", "redis_cluster"])
def store(request, tmp_path):
    if request.param == "sqlite":
        store = SqliteStore(tmp_path / "store.sqlite")
    else:
        url = request.getfixturevalue(request.param)
        store = RedisStore(Settings(name=unique_name(), redis=url, kafka="unused"))
    with closing(store):
        yield store


def commit(store, shard="s", state=b"state", **changes):
    return store.commit(shard, store.heads([shard])[0].revision, state, Write(**changes))


def table(store, name, shard="s"):
    return store.read([(shard, name)])[0]


def test_a_commit_changes_the_tables_the_state_and_the_revision(store):
    assert store.heads(["s"]) == [(b"", b"")]
    commit(store, put={"t": {b"a": b"\x00\xff", b"b": b"2"}, "gone": {b"x": b"1"}})
    revision = commit(store, state=b"next", drop=["gone"], delete={"t": [b"b", b"absent"]})
    assert store.heads(["s", "other"]) == [(revision, b"next"), (b"", b"")]
    assert store.get("s", {"t": [b"a", b"b"], "gone": [b"x"]}) == {
        "t": [b"\x00\xff", None],
        "gone": [None],
    }


def test_a_commit_on_an_old_revision_writes_nothing(store):
    old = commit(store, add={"n": {b"a": 1}})
    commit(store, add={"n": {b"a": 1}})
    for stale in old, b"":
        with pytest.raises(Superseded):
            store.commit("s", stale, b"stale", Write(add={"n": {b"a": 1}}))
    assert table(store, "n") == {b"a": b"2"}
    assert store.heads(["s"])[0].state == b"state"


def test_numbers_add_up_and_rise_exactly(store):
    large = 2**53 - 2
    commit(store, add={"n": {b"a": 2**60}}, at_least={"m": {b"a": large, b"b": 9}})
    commit(store, add={"n": {b"a": -1}}, at_least={"m": {b"a": large + 1, b"b": 3}})
    assert table(store, "n") == {b"a": b"%d" % (2**60 - 1)}
    assert table(store, "m") == {b"a": b"%d" % (large + 1), b"b": b"9"}


def test_large_tables_go_in_and_come_out_whole(store):
    fields = {b"%d" % n: b"v%d" % n for n in range(20_000)}
    commit(store, put={"t": fields})
    assert table(store, "t") == fields
    assert store.get("s", {"t": [*fields]})["t"] == [*fields.values()]
    cursor, scanned = store.scan("s", "t", b"", 3_000)
    assert len(scanned) < len(fields)
    while cursor:
        cursor, more = store.scan("s", "t", cursor, 3_000)
        scanned |= more
    assert scanned == fields
    commit(store, delete={"t": [*fields][1:]})
    assert store.sizes([("s", "t"), ("s", "none")]) == [1, 0]


def test_a_capped_table_drops_what_was_put_longest_ago(store):
    def put(field, size):
        commit(store, put={"t": {field: b"x" * size}}, caps={"t": 30})
        return sorted(table(store, "t"))

    for field in b"a", b"b", b"c", b"a":
        put(field, 10)
    assert put(b"d", 10) == [b"a", b"c", b"d"]
    commit(store, delete={"t": [b"a", b"absent"]})
    assert put(b"e", 10) == [b"c", b"d", b"e"]
    assert put(b"e", 25) == [b"e"]
    commit(store, drop=["t"])
    assert put(b"f", 30) == [b"f"]


def test_a_large_capped_table_keeps_just_its_newest(store):
    def put(numbers):
        fields = {b"%05d" % number: b"xx" for number in numbers}
        commit(store, put={"t": fields}, caps={"t": 18_000})
        return sorted(map(int, table(store, "t")))

    assert put(range(9_000)) == [*range(9_000)]
    assert put(range(4_500, 9_250)) == [*range(250, 9_250)]


def test_several_shards_are_read_in_one_call(store):
    for shard in "abcde":
        write = Write()
        write.put["t"][b"f"] = shard.encode()
        store.commit(shard, b"", b"", write)
    asks = [(shard, {"t": [b"f"]} | ({"u": [b"f"]} if shard < "c" else {})) for shard in "abcde"]
    found = [{"t": [shard.encode()]} | ({"u": [None]} if shard < "c" else {}) for shard in "abcde"]
    assert store.get_each(asks) == asyncio.run(store.get_each_async(asks)) == found


def test_names_are_only_text_and_shards_are_apart(store):
    name, shards = "counts:{odd} *:'", [f"bandit:{n}" for n in range(12)]
    for shard in shards:
        commit(store, shard, put={name: {b"shard": shard.encode()}})
    tables = store.read([(shard, name) for shard in shards])
    assert tables == [{b"shard": shard.encode()} for shard in shards]
    assert store.memory()[0] > 0


@pytest.fixture(params=["sqlite", "kafka"])
def log(request, tmp_path):
    if request.param == "sqlite":
        log = SqliteLog(tmp_path / "log.sqlite")
    else:
        log = KafkaLog(Settings(kafka=request.getfixturevalue("kafka"), redis="unused"))
    with closing(log):
        yield log


@pytest.fixture
def topic(log):
    name = unique_name()
    log.create([Topic(name, 1, DAY)])
    return name


def append(log, topic, *values):
    return log.append(topic, [(0, b"key", value) for value in values])


def test_records_come_back_in_order_with_their_append_time(log, topic):
    assert append(log, topic, b"a", b"b") + append(log, topic, b"\xff") == [0, 1, 2]
    assert (log.starts(topic, 1), log.ends(topic, 1)) == ([0], [3])
    first, second = log.read(topic, 0, 1, 3)
    assert (first.offset, first.key, first.value, second.value) == (1, b"key", b"b", b"\xff")
    assert abs(second.arrived - now()) < 5 * MINUTE
    assert [each.value for each in log.read(topic, 0, 0, 1)] == [b"a"]


def test_creating_a_topic_again_keeps_it(log, topic):
    identity = log.identify(topic)
    append(log, topic, b"a")
    log.create([Topic(topic, 1, DAY)])
    assert (log.identify(topic), log.ends(topic, 1)) == (identity, [1])
    with pytest.raises(Unavailable):
        log.identify("never-made")


def test_a_subscription_reads_from_where_it_is_told_and_only_then(log, topic):
    append(log, topic, b"a", b"b", b"c")
    with closing(log.subscribe(topic, unique_name())) as subscription:
        eventually(lambda: subscription.poll(0.1) or subscription.positions())
        assert (subscription.poll(0.1), subscription.positions()) == ({}, {0: None})
        for start in 1, 0:
            subscription.seek(0, start)
            batch = eventually(lambda: subscription.poll(0.1))[0]
            assert (batch.start, batch.end, subscription.positions()) == (start, 3, {0: 3})
            assert [each.value for each in batch.records] == [b"a", b"b", b"c"][start:]


def test_a_new_file_that_another_role_is_setting_up_is_waited_for(tmp_path, monkeypatch):
    path = tmp_path / "log.sqlite"
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr(time, "sleep", lambda _: other.rollback())
        with closing(SqliteLog(path)) as log:
            log.create([Topic("t", 1, DAY)])
            assert append(log, "t", b"a") == [0]


def test_a_poll_gives_more_than_what_was_fetched_ahead(kafka, monkeypatch):
    monkeypatch.setattr(kafka_subscription, "_TOP_UP_MS", 30_000)
    topic, log = unique_name(), KafkaLog(Settings(kafka=kafka, redis="unused"))
    log.create([Topic(topic, 1, DAY)])
    with closing(log), closing(log.subscribe(topic, unique_name())) as subscription:
        eventually(lambda: subscription.poll(0.1) or subscription.positions())
        subscription.seek(0, 0)
        append(log, topic, b"ahead")
        fetcher = subscription._consumer._fetcher
        fetcher.send_fetches()
        eventually(lambda: fetcher._completed_fetches)
        append(log, topic, b"since")
        assert [each.value for each in subscription.poll(30)[0].records] == [b"ahead", b"since"]


def test_a_log_gives_only_committed_records_from_inside_a_batch_on(kafka):
    topic, log = unique_name(), KafkaLog(Settings(kafka=kafka, redis="unused"))
    log.create([Topic(topic, 1, DAY)])
    options = {"bootstrap_servers": kafka, "transactional_id": topic, "linger_ms": 1_000}
    with closing(log), closing(KafkaProducer(**options)) as producer:
        producer.init_transactions()
        for values, is_kept in (b"abc", True), (b"xyz", False), (b"de", True):
            producer.begin_transaction()
            for value in values:
                producer.send(topic, bytes([value]))
            producer.flush()
            (producer.commit_transaction if is_kept else producer.abort_transaction)()
        read = [(each.offset, each.value) for each in log.read(topic, 0, 1, 10)]
    assert read == [(1, b"b"), (2, b"c"), (8, b"d"), (9, b"e")]


def test_using_a_missing_topic_does_not_make_it(kafka, monkeypatch):
    monkeypatch.setattr(kafka_log, "TIMEOUT_MS", 1_500)
    topic, log = unique_name(), KafkaLog(Settings(kafka=kafka, redis="unused"))
    with closing(log):
        with pytest.raises(Unavailable):
            log.ends(topic, 1)
        with pytest.raises(Unavailable):
            append(log, topic, b"a")
        with pytest.raises(NoSuchTopic):
            log.identify(topic)


def test_a_member_takes_up_added_partitions_however_short_its_polls(kafka):
    topic, log = unique_name(), KafkaLog(Settings(kafka=kafka, redis="unused"))
    with closing(log), closing(KafkaAdminClient(bootstrap_servers=kafka)) as admin:
        log.create([Topic(topic, 1, DAY)])
        with closing(log.subscribe(topic, unique_name())) as subscription:
            eventually(lambda: subscription.poll(0.001) or subscription.positions(), pause=0)
            admin.create_partitions({topic: 2})
            eventually(lambda: subscription.poll(0.001) or 1 in subscription.positions(), pause=0)


def test_an_append_of_many_batches_gives_each_record_its_own_offset(log, topic):
    partitions = log.identify(topic).partitions
    sizes = [300, 300_000, *[300] * 3_000]
    letters = [(n % partitions, b"%d" % n, b"v" * size) for n, size in enumerate(sizes)]
    placed = zip(letters, log.append(topic, letters), strict=True)
    assert {(partition, offset): (key, value) for (partition, key, value), offset in placed} == {
        (partition, record.offset): (record.key, record.value)
        for partition, end in enumerate(log.ends(topic, partitions))
        for record in log.read(topic, partition, 0, end)
    }


def test_records_that_kafka_refuses_are_never_acknowledged(kafka):
    topic, noise = unique_name(), Random(0).randbytes
    with closing(KafkaAdminClient(bootstrap_servers=kafka)) as admin:
        small = {"max.message.bytes": "1000"}
        admin.create_topics({topic: {"num_partitions": 1, "configs": small}})
        admin.wait_for_topics([topic])
    with closing(KafkaLog(Settings(kafka=kafka, redis="unused"))) as log:
        with pytest.raises(Unavailable, match="MessageSizeTooLarge"):
            log.append(topic, [(0, b"k", noise(600)), (0, b"k", noise(600))])
        with pytest.raises(Unavailable, match="no partition 1"):
            log.append(topic, [(1, b"k", b"v")])
        assert log.append(topic, [(0, b"k", noise(600))]) == [0]


def test_a_url_option_that_the_event_loops_client_lacks_is_named(redis_cluster):
    store = RedisStore(Settings(redis=f"{redis_cluster}?retry_on_timeout=true", kafka="unused"))
    with closing(store), pytest.raises(BadInput, match="retry_on_timeout"):
        asyncio.run(store.get_each_async([("s", {"t": [b"f"]})]))
