"""Redis's memory for idle users and for open impressions, and what closing them costs."""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from random import Random

from bench.speed.harness import Bench, Disagreement, measured, print_head, print_row
from bench.speed.stream import SLOT, Results, Stream, publish, uuids
from bench.speed.workers import Backlog
from clickloop import clock
from clickloop.backends.store import Store, Write
from clickloop.models.history import History
from clickloop.state import layout
from clickloop.state.lexicon import Lexicon
from tests.support.site import eventually

MILLION = 1_000_000
USERS = 10_000  # whose histories the worker builds; copies of them make up the million
VISITS, CLICKS, SKIPS = 5, 2, 3  # to a user, and to a visit
QUICK_TO_CLOSE = {
    "lateness": "1s",
    f"slots__{SLOT}__window": "2s",
    f"slots__{SLOT}__order_window": "2s",
    "limits__replay_bytes": "8",  # the buffer has a bound of its own, whatever the users
}


def visits(
    users: list[str], items: list[str], truth: Results, is_fine: bool
) -> Iterator[tuple[str, str]]:
    """Spread over a month, with up to a minute between impressions.

    With `is_fine`, times are to the microsecond, and items have positions up to 20.
    """
    random, now = Random(0), clock.now() // clock.MILLISECOND
    for user in users:
        history = truth.histories[user] = [[], []]
        shown = iter(random.sample(items, VISITS * (CLICKS + SKIPS)))
        for day in sorted(random.sample(range(1, 30), VISITS), reverse=True):
            ts = now - day * 86_400_000 + random.randrange(43_200_000)
            for is_click in random.sample([True, False], CLICKS + SKIPS, counts=[CLICKS, SKIPS]):
                ts += random.randrange(2_000, 60_000)
                event = {"type": "impression", "user": user, "item": next(shown), "slot": SLOT}
                fine = {"ts": ts + random.random(), "position": random.randrange(20)}
                yield user, json.dumps(event | (fine if is_fine else {"ts": ts}))
                if is_click:
                    yield user, json.dumps(event | {"type": "click", "ts": ts + 900})
                history[not is_click] = [*history[not is_click][-9:], event["item"]]


def name_all(store: Store, shard: str, items: list[str]) -> None:
    """Fill the partition's lexicon, as a million users would have."""
    lexicon, write = Lexicon(store, shard, SLOT), Write()
    for start in range(0, len(items), 20):
        lexicon.shortened(History([], [(0, 0, item, 0) for item in items[start : start + 20]]))
    lexicon.save(write)
    store.commit(shard, b"", b"", write)


def used(bench: Bench) -> int:
    memory = bench.redis.client().info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"]


def idle_users(bench: Bench, items: int, is_fine: bool = False) -> None:
    random = Random(items)
    users = uuids(bench.scaled(USERS), random)
    with closing(Backlog(bench, Stream(0), **QUICK_TO_CLOSE)) as site:
        deployment, truth = site.deployment, site.stream.truth
        shards = [layout.worker_shard("deers", home) for home in range(deployment.control.homes)]
        catalogue, empty = uuids(items, random), used(bench)
        for shard in shards:
            name_all(deployment.store, shard, catalogue)
        publish(visits(users, catalogue, truth, is_fine), bench.kafka.bootstrap, site.topic)
        with site.service("run", "deers"):
            eventually(lambda: not site.status().workers["deers"].lag, seconds=600, pause=0.5)
            ledgers = [(shard, layout.OPEN) for shard in shards]
            eventually(lambda: not any(deployment.store.sizes(ledgers)), seconds=600, pause=0.5)
        site.check("deers", site.stored())

    server, total = bench.redis.client(), max(bench.scaled(MILLION), len(users))
    for key in server.scan_iter(f"*:{layout.histories(SLOT)}"):
        records = server.hvals(key)
        for _ in range(total // len(users) - 1):
            server.hset(key, mapping={os.urandom(14): record for record in records})
    held = sum(map(server.hlen, server.scan_iter(f"*:{layout.histories(SLOT)}")))
    if held != total:
        raise Disagreement(f"{held:,} histories are stored, of {total:,}")
    each = (used(bench) - empty) / held
    title = f"An idle user with full histories, among {items:,} items"
    title += ", with microseconds and positions" * is_fine
    print_row(title, f"{each:.0f}", f"{each * MILLION / 2**30:.3f}")


def open_impressions(bench: Bench, impressions: float) -> None:
    stream = Stream(bench.scaled(60_000 / impressions), impressions=impressions)
    with closing(Backlog(bench, stream)) as site, site.service("run", "bandit"):
        eventually(lambda: site.offset("bandit") == len(stream), seconds=600, pause=0.2)
        server = bench.redis.client()
        before = used(bench)
        server.delete(*server.scan_iter(f"*:{layout.OPEN}"))
        each = (before - used(bench)) / sum(map(sum, stream.truth.counts.values()))
    title = f"An open impression, in each kind of worker, at {impressions:g} a user"
    print_row(title, f"{each:.0f}", f"{each * MILLION / 2**30:.3f}")


def closing_cost(bench: Bench) -> None:
    """Against the same stream left open, which the workers' table times."""
    stream = Stream(bench.scaled(100_000))
    print_head("Counting an event and later closing it", "Events a CPU second, with Redis")
    for role in "bandit", "deers":
        windows = {name: "10s" for name in QUICK_TO_CLOSE if "window" in name}
        with closing(Backlog(bench, stream, lateness="10s", **windows)) as site:
            ledgers = [(layout.worker_shard(role, home), layout.OPEN) for home in range(8)]
            with site.service("run", role) as worker:
                with measured(worker.process.pid, bench.redis_pid) as cost:
                    eventually(lambda r=role, s=site: s.offset(r) == len(stream), 600, pause=0.5)
                    sizes = site.deployment.store.sizes
                    eventually(lambda s=sizes, t=ledgers: not any(s(t)), 600, pause=0.5)
                site.check(role, site.stored())
        print_row(f"The {role} worker", f"{round(len(stream) / cost.all_cpu, -2):,.0f}")


def run(bench: Bench) -> None:
    print_head("In Redis, with UUIDs for ids", "Bytes", "GiB a million")
    for is_fine in False, True:
        for items in 10_000, 100_000:
            idle_users(bench, items, is_fine)
    for impressions in 1, 20:
        open_impressions(bench, impressions)
    closing_cost(bench)
