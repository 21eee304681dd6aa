"""What users and operators see while a server is down, and afterwards."""

import asyncio
import json
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest
from kafka import KafkaAdminClient, TopicPartition

from clickloop.backends import redis_store
from clickloop.backends.store import Write
from clickloop.errors import Unavailable
from clickloop.settings import Settings
from clickloop.state.edits import erase_user
from tests.servers import RedisCluster, RedisServer, require
from tests.servers.ports import LOOPBACK
from tests.servers.redis_cluster import ClusterNode
from tests.support.events import click, impression
from tests.support.processes import FEED, Service, clickloop, refusal
from tests.support.site import eventually, unique_name

NOTHING = {"clicked": [], "skipped": []}


@pytest.fixture
def store(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def servers(broker, store):
    return {"kafka": broker.bootstrap, "redis": store.url, "name": unique_name(), "partitions": 2}


@pytest.fixture
def admin(broker):
    with closing(KafkaAdminClient(bootstrap_servers=broker.bootstrap)) as client:
        yield client


@pytest.fixture
def roles(servers, tmp_path):
    (tmp_path / "c.toml").write_text(FEED)
    settings = servers | {"config": tmp_path / "c.toml"}
    services = [Service(tmp_path, "run", role, **settings) for role in ("api", "bandit", "deers")]
    with ExitStack() as running:
        for service in services:
            running.callback(service.start().close)
        yield [service.wait_ready() for service in services]


def answer(api, degraded, slot="feed", user="u"):
    return eventually(lambda: (each := api.recommend(slot, user))["degraded"] is degraded and each)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_without_redis_the_api_answers_from_what_it_knew_and_takes_events(roles, store, fault):
    api, bandit, _ = roles
    api.play(impression("a b"), impression("a", user="erased"))
    assert answer(api, False)["known_user"]
    assert answer(api, False, user="erased")["known_user"]
    getattr(store, fault)()

    degraded = answer(api, True)
    assert (degraded["known_user"], len(degraded["items"])) == (True, 1)
    assert api.http.post("/v1/events", json=click("a")).status_code == 202
    api.http.put("/v1/slots/feed/items", json=[{"item": "b", "active": False}]).raise_for_status()
    assert [each["item"] for each in api.recommend("feed", k=5)["items"]] == ["a"]
    api.http.delete("/v1/users/erased").raise_for_status()
    assert not api.recommend("feed", "erased")["known_user"]
    assert api.probe("/v1/slots/feed") == 503
    eventually(lambda: bandit.probe("/readyz") == 503)
    assert (api.probe("/readyz"), api.probe("/healthz"), bandit.probe("/healthz")) == (200,) * 3
    assert api.metrics()["clickloop_degraded"] == 1

    store.start() if fault == "kill" else store.thaw()
    api.settle()
    answer(api, False)
    assert api.counts("feed") == {"a": (1, 1), "b": (0, 1)}
    assert api.get("/v1/slots/feed")["items"][1]["active"] is False
    assert api.get("/v1/slots/feed/users/erased") == NOTHING


def test_without_kafka_the_api_recommends_but_acknowledges_no_event(roles, broker):
    api, bandit, deers = roles
    api.play(impression("a"))
    broker.kill()
    try:
        assert answer(api, True)["items"][0]["item"] == "a"
        refused = api.http.post("/v1/events", json=(retried := click("a")))
        assert (refused.status_code, [*refused.json()]) == (503, ["error"])
        eventually(lambda: bandit.probe("/readyz") == 503)
        assert (api.probe("/readyz"), bandit.probe("/healthz")) == (200, 200)
        assert deers.terminate() == 0
    finally:
        broker.start()
    deers.start()
    eventually(lambda: api.http.post("/v1/events", json=retried).status_code == 202)
    api.settle()
    assert api.counts("feed") == {"a": (1, 0)}
    assert [service.wait_ready().terminate() for service in roles] == [0, 0, 0]


def test_a_role_waits_for_its_servers_alive_but_not_ready(servers, store, tmp_path):
    store.kill()
    with closing(Service(tmp_path, "run", "api", **servers).start()) as api:
        eventually(lambda: api.probe("/healthz") == 200)
        eventually(lambda: "Redis" in api.http.get("/readyz").json()["error"])
        store.start()
        assert api.wait_ready().recommend("any")["items"] == []


def test_an_emptied_redis_is_rebuilt_and_an_erased_user_stays_erased(open_site, servers, store):
    site = open_site(**servers)
    site.play(impression("a b"), click("a"), impression("a", user="kept"))
    store.client().save()
    erase_user(site.deployment, "u")
    site.play(click("b"), impression("c", 9))
    counts = {"a": (1, 1), "b": (0, 1), "c": (0, 1)}
    assert site.counts("feed") == counts

    for lose in (lambda: store.kill() or store.start()), store.client().flushall:
        lose()
        assert eventually(lambda: attempt(site.history, "u")) == NOTHING
        eventually(lambda: attempt(site.settle) is None)
        assert site.history("u") == {"clicked": [], "skipped": ["c"]}
        assert site.history("kept") == {"clicked": [], "skipped": ["a"]}
        assert sorted(len(trail.showings) for trail in site.trails()) == [1, 1]
        assert site.counts("feed") == counts


def attempt(call, *arguments):
    try:
        return call(*arguments)
    except Unavailable:
        return False


def test_workers_down_for_longer_than_the_window_lose_no_match(servers, store, open_site, tmp_path):
    """Each click comes in time, but in the wrong partition, and is forwarded only much later."""
    (tmp_path / "c.toml").write_text('lateness = "2s"\n[slots.feed]\nwindow = "1s"')
    site = open_site(workers=(), **servers, lateness="2s", slots={"feed": {"window": "1s"}})
    users = [f"u{number}" for number in range(40)]
    site.send(*(impression("a", user=user) for user in users))
    for home in 0, 1:
        own = [user for user in users if site.deployment.home(user) == home]
        site.send_raw(1 - home, *(json.dumps(click("a", user=user)).encode() for user in own))
    time.sleep(4)
    site.send(*(impression("b", 5, user=user) for user in users))

    with Service(tmp_path, "run", "bandit", **servers, config=tmp_path / "c.toml"):
        for _ in "the outage", "a rebuild":
            eventually(lambda: site.status().lag == 0)
            assert site.counts("feed") == {"a": (40, 0), "b": (0, 40)}
            store.client().flushall()


def halts_and_resumes(site, servers, cause):
    site.work_until(lambda: all(len(each.halted) for each in site.status().workers.values()))
    health = site.workers["bandit"][2]
    site.work_until(lambda: cause in (health.trouble or ""))
    assert "clickloop resume" in health.trouble
    assert site.status().lag > 0
    assert site.counts("feed") == {"a": (0, 1)}
    assert cause in clickloop("status", **servers).stdout

    assert cause in clickloop("resume", **servers).stdout
    site.settle()
    assert site.counts("feed") == {"a": (0, 1), "b": (0, 1)}
    site.work_until(lambda: health.trouble is None)


def test_offsets_gone_to_retention_halt_the_partition_until_resumed(open_site, servers, admin):
    first = open_site(**servers)
    first.play(impression("a"))
    first.close()
    site = open_site(**servers)
    site.send(impression("lost", 1), impression("b", 2))
    where = TopicPartition(site.deployment.topics.events, site.deployment.home("u"))
    admin.delete_records({where: 2})
    halts_and_resumes(site, servers, "retention removed offsets 1 to 1")
    assert "1 offsets were gone" in clickloop("status", **servers).stdout
    assert "--partial" in refusal("rebuild", "feed", **servers)


def test_a_topic_made_anew_halts_the_workers_until_resumed(open_site, servers, admin):
    site = open_site(**servers)
    site.play(impression("a"))
    admin.delete_topics([topic := site.deployment.topics.events])
    eventually(lambda: topic not in admin.list_topics())
    again = open_site(workers=(), **servers)
    shown = impression("b", 2)
    again.send(shown, shown, shown)  # past the stored offset, so nothing is out of range
    eventually(lambda: attempt(site.status))
    halts_and_resumes(site, servers, "deleted and made again")


def test_a_rebuild_says_what_the_topic_no_longer_had(open_site, servers, admin, store, caplog):
    site = open_site(**servers)
    site.play(impression("a"), impression("b", 1))
    where = TopicPartition(site.deployment.topics.events, site.deployment.home("u"))
    admin.delete_records({where: 1})
    store.client().flushall()
    site.settle()
    assert (site.counts("feed"), site.status().workers["bandit"].missed) == ({"b": (0, 1)}, 1)
    assert "retains it only from offset 1" in caplog.text


def test_a_topic_that_someone_else_made_is_set_to_keep_arrival_times(open_site, servers, admin):
    admin.create_topics(
        {f"{servers['name']}.events": {"num_partitions": 5}}, wait_for_metadata=True
    )
    site = open_site(**servers)
    site.play(impression("a"))
    assert site.deployment.control.homes == 5
    command = [
        require("kcat"),
        "-C",
        "-e",
        "-q",
        "-J",
        "-b",
        servers["kafka"],
        "-t",
        f"{servers['name']}.events",
    ]
    assert json.loads(subprocess.check_output(command))["tstype"] == "logappend"


def test_lag_tools_see_the_workers_offsets(open_site, servers, admin):
    site = open_site(**servers)
    site.play(impression("a"), click("a"))
    group = f"{servers['name']}.bandit"

    def committed():
        return sum(each.offset for each in admin.list_group_offsets({group: None})[group].values())

    site.work_until(lambda: committed() == 2)


def test_killing_the_embedded_mode_loses_no_acknowledged_event_and_leaves_no_child(tmp_path):
    (tmp_path / "c.toml").write_text(FEED)
    acknowledged = []

    def post(up):
        with suppress(httpx.TransportError):
            for number in count():
                up.http.post("/v1/events", json=impression(f"i{number}", user=f"u{number % 50}"))
                acknowledged.append(f"i{number}")

    with Service(tmp_path, "up", data=tmp_path / "data", config=tmp_path / "c.toml") as up:
        poster = threading.Thread(target=post, args=(up,))
        poster.start()
        eventually(lambda: len(acknowledged) > 300)
        tasks = Path(f"/proc/{up.process.pid}/task").glob("*/children")
        children = [pid for task in tasks for pid in task.read_text().split()]
        up.kill()
        poster.join()
        assert len(children) == 3
        eventually(lambda: not any(map(is_running, children)))

        up.start().wait_ready().settle()
        counts = up.counts("feed")
        assert set(counts.values()) == {(0, 1)}
        assert counts.keys() >= set(acknowledged)
        assert up.terminate() == 0


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return not Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    return False


@pytest.mark.parametrize("kind", [RedisServer, RedisCluster])
def test_a_read_that_was_given_up_never_answers_a_later_one(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(redis_store, "_TIMEOUT", 0.3)

    async def read(field):
        with suppress(Unavailable):
            found = await store.get_each_async([(shard, {"t": [field]}) for shard in "abcdef"])
            return {each["t"][0] for each in found}

    async def interrupt_in_turn(node):
        for interrupt, mend in (node.freeze, node.thaw), (node.kill, node.start):
            assert await read(b"ann") == {b"hers"}
            interrupt()
            assert await read(b"ann") is None
            mend()
            assert (await read(b"bob") or await read(b"bob")) == {b"his"}

    with kind(tmp_path / "redis") as server:
        store = redis_store.RedisStore(Settings(redis=server.url, kafka="unused"))
        for shard in "abcdef":
            store.commit(shard, b"", b"", Write(put={"t": {b"ann": b"hers", b"bob": b"his"}}))
        node = getattr(server, "nodes", [server])[0]
        node.client().save()
        asyncio.run(interrupt_in_turn(node))


def test_reads_on_the_event_loop_follow_a_failover_from_a_silent_primary(tmp_path, monkeypatch):
    monkeypatch.setattr(redis_store, "_TIMEOUT", 0.3)
    asks = [(shard, {"t": [b"f"]}) for shard in "abcdef"]

    async def read_through_failover():
        before = await store.get_each_async(asks)
        primary.freeze()
        replica.cluster_command("FAILOVER", "TAKEOVER")
        for _ in range(40):
            with suppress(Unavailable):
                return before, await store.get_each_async(asks)
            await asyncio.sleep(0.25)
        pytest.fail("the reads still go to the silent primary")

    with RedisCluster(tmp_path / "redis") as cluster:
        store = redis_store.RedisStore(Settings(redis=cluster.url, kafka="unused"))
        for shard, _ in asks:
            store.commit(shard, b"", b"", Write(put={"t": {b"f": b"v"}}))
        primary = cluster.nodes[0]
        with ClusterNode(tmp_path / "replica", cluster) as replica:
            primary.client().config_set("repl-diskless-sync-delay", 0)
            replica.cluster_command("MEET", LOOPBACK, primary.port, primary.bus_port)
            eventually(replica.is_serving)
            replica.cluster_command("REPLICATE", primary.cluster_command("MYID"))
            eventually(lambda: replica.client().info()["master_link_status"] == "up")
            assert asyncio.run(read_through_failover()) == ([{"t": [b"v"]}] * 6,) * 2
