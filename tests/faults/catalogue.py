"""Every fault. Each harms the rig while `size` events stream, and then mends it."""

import signal
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from kafka import KafkaAdminClient

from tests.faults.saboteur import STEPS
from tests.support.site import eventually

WORKERS = ("bandit", "deers")


def kill_role(role, rig, size):
    rig.pump(size, {"api": "posted", "ingest": "ingested"}.get(role))
    time.sleep(rig.rng.random() * 0.2)
    service = rig.rng.choice(rig.services[role])
    service.kill()
    service.start()


def kill_at(step, rig, size):
    service = rig.rng.choice(rig.services[rig.rng.choice(WORKERS)])
    service.terminate()
    rig.pump(size, "unkeyed")  # so that the batch has strays to forward
    service.start(FAULT=f"kill:{step}")
    _pump_until(rig, lambda: not service.running)
    assert service.process.returncode == -signal.SIGKILL, service.log
    service.start()


def freeze_past_the_session(rig, size, role=None, **variables):
    """A worker wakes with a batch ready to commit, which another has counted meanwhile."""
    role = role or rig.rng.choice(WORKERS)
    frozen = rig.rng.choice(rig.services[role])
    frozen.terminate()
    rig.pump(size // 2)
    frozen.start(FAULT="freeze:sent", **variables)
    _pump_until(rig, lambda: _is_stopped(frozen.process.pid))
    stand_in = rig.add(role)
    rig.pump(size // 2)
    rig.settle()
    frozen.process.send_signal(signal.SIGCONT)
    eventually(lambda: frozen.metrics().get(f'clickloop_batch_seconds_count{{worker="{role}"}}'))
    _remove(rig, role, stand_in)


def workers_join_or_leave(rig, size):
    rig.pump(size)
    for role in WORKERS:
        if len(rig.services[role]) > 1:
            _remove(rig, role, rig.rng.choice(rig.services[role]))
        else:
            rig.add(role).wait_ready()


def two_trainers(rig, size):
    second = rig.add("trainer").wait_ready()
    rig.pump(size)
    first = rig.services["trainer"][0]
    first.process.send_signal(signal.SIGSTOP)
    time.sleep(rig.rng.random() * 2)
    _remove(rig, "trainer", rig.rng.choice([first, second]))
    rig.services["trainer"][0].process.send_signal(signal.SIGCONT)


def redis_restarts_from_an_older_snapshot(quiet, rig, size):
    node = rig.rng.choice(rig.store.nodes)
    node.client().save()
    rig.pump(size)
    if quiet:
        rig.settle()
    else:
        time.sleep(0.3)
    node.kill()
    node.start()
    if quiet:
        rig.settle()


def redis_fails_over_to_a_replica_behind(rig, size):
    rig.store.fail_over(lambda: rig.pump(size) or rig.settle())


def redis_reply_is_lost(rig, size):
    """The commit is applied, and the worker never hears so."""
    if rig.store.proxy:
        dropped = rig.store.proxy.drop_next_reply(containing=b"}:recency:open")
        rig.pump(size)
        _pump_until(rig, dropped.is_set)
    else:
        redis_hangs(rig, size)


def redis_hangs(rig, size):
    """For longer than a client waits; what was sent meanwhile runs when it wakes."""
    node = rig.rng.choice(rig.store.nodes)
    rig.pump(size)
    node.freeze()
    time.sleep(3.5)
    node.thaw()


def redis_is_full(rig, size):
    clients = [node.client() for node in rig.store.nodes]
    for client in clients:
        client.config_set("maxmemory", client.info("memory")["used_memory"] // 2)
    rig.pump(size)
    worker = rig.services["bandit"][0]
    eventually(lambda: worker.probe("/readyz") and "full" in worker.http.get("/readyz").text)
    for client in clients:
        client.config_set("maxmemory", 0)


def redis_is_emptied(rig, size):
    rig.pump(size)
    for node in rig.rng.choice([rig.store.nodes, rig.store.nodes[:1]]):
        node.client().execute_command("FLUSHALL")


def one_broker_is_killed(rig, size):
    broker = rig.rng.randrange(3)
    rig.pump(size // 2)
    rig.kafka.kill(broker)
    rig.pump(size // 2, "keyed")
    rig.kafka.start(broker)


def kafka_restarts(rig, size):
    rig.pump(size)
    for broker in range(3):
        rig.kafka.kill(broker)
    for broker in range(3):
        rig.kafka.start(broker)


def partitions_are_added(rig, size):
    with closing(KafkaAdminClient(bootstrap_servers=rig.kafka.bootstrap.split(","))) as admin:
        (described,) = admin.describe_topics([rig.topic])
        admin.create_partitions({rig.topic: len(described["partitions"]) + 1})
    rig.pump(size, "lz4")  # its producer hashes keys over all the partitions that there are now


PROCESS_FAULTS = {
    **{f"kill {role}": partial(kill_role, role) for role in ("api", "trainer", "ingest", *WORKERS)},
    **{f"kill once {step}": partial(kill_at, step) for step in STEPS},
    "freeze past the session": freeze_past_the_session,
    "workers join or leave": workers_join_or_leave,
    "two trainers": two_trainers,
}
REDIS_FAULTS = {
    "older snapshot": partial(redis_restarts_from_an_older_snapshot, False),
    "older snapshot while quiet": partial(redis_restarts_from_an_older_snapshot, True),
    "failover": redis_fails_over_to_a_replica_behind,
    "lost reply": redis_reply_is_lost,
    "redis hangs": redis_hangs,
    "redis full": redis_is_full,
    "redis emptied": redis_is_emptied,
}
KAFKA_FAULTS = {
    "one broker killed": one_broker_is_killed,
    "kafka restarted": kafka_restarts,
    "partitions added": partitions_are_added,
}
FAULTS = PROCESS_FAULTS | REDIS_FAULTS | KAFKA_FAULTS


def _pump_until(rig, condition):
    eventually(lambda: condition() or rig.pump(20, "keyed"), pause=0.2)


def _remove(rig, role, service):
    rig.services[role].remove(service)
    service.terminate()


def _is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("T")
