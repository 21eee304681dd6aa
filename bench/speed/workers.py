"""The bandit and DEERS workers catching up on a backlog, beside their peers."""

import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from itertools import product
from statistics import median
from typing import NamedTuple

import msgspec

from bench.speed.harness import Bench, Cost, Disagreement, measured, print_head, print_row
from bench.speed.stream import SLOT, Results, Stream, publish
from bench.speed.workers_peers import Job
from clickloop.settings import load_settings
from tests.support.processes import Service, environment
from tests.support.site import Reader, eventually

USERS = 1_000_000
POLICY = {f"slots__{SLOT}__policy": "deers"}
ROLES = ("bandit", "deers")
BARE = "Bare kafka-python consumer"
OURS = "clickloop"
SIZES = {USERS: 1, USERS // 10: 5, USERS // 100: 1}  # and rounds, of which the medians count
# With the numbers of users that each is given; the loop would take half an hour on a million.
PEERS = {
    "Quix Streams, same join and state": ("quix", "same", {USERS, USERS // 10}),
    "Quix Streams, minimal join": ("quix", "minimal", {USERS // 10}),
    "Per-event loop, same join and state": ("loop", "same", {USERS // 100}),
    "Per-event loop, minimal join": ("loop", "minimal", {USERS // 100}),
    BARE: ("bare", "same", {USERS // 10}),
}


class Run(NamedTuple):
    events: int
    cost: Cost

    def rates(self) -> tuple[float, float, float]:
        cost = self.cost
        return self.events / cost.wall, self.events / cost.all_cpu, self.events / cost.cpu


class Backlog(Reader):
    """A deployment whose events topic holds a stream that no worker has read."""

    def __init__(self, bench: Bench, stream: Stream, **settings: str) -> None:
        self.bench, self.stream = bench, stream
        self._given = bench.new_deployment() | POLICY | settings
        super().__init__(load_settings(None, environment(**self._given)))
        self.deployment.record_rules()
        self.topic = self.deployment.topics.events
        publish(stream.records(), bench.kafka.bootstrap, self.topic)

    def offset(self, role: str) -> int:
        return sum(each.offset for each in self.checkpoints(role) if each)

    def service(self, *command: str, **settings: str) -> Service:
        return Service(self.bench.folder, *command, **self._given | settings)

    def run_worker(self, role: str) -> Run:
        """From its first commit to its last."""
        with closing(self.service("run", role).start()) as worker:
            skipped = eventually(lambda: self.offset(role), pause=0.01)
            with measured(worker.process.pid, self.bench.redis_pid) as cost:
                while self.offset(role) < len(self.stream):
                    time.sleep(0.05)
        self.check(role, self.stored())
        self.bench.redis.client().flushall()
        return Run(len(self.stream) - skipped, cost)

    def stored(self) -> Results:
        counts = {item: list(pair) for item, pair in self.counts(SLOT).items()}
        users = list(self.stream.truth.histories)
        histories = [[each["clicked"], each["skipped"]] for each in self.histories(SLOT, users)]
        return Results(counts, dict(zip(users, histories, strict=True)))

    def run_peer(self, role: str, peer: str, join: str) -> Run:
        bench, users = self.bench, list(self.stream.truth.histories)
        servers = bench.kafka.bootstrap, bench.redis.url, self.topic
        job = Job(peer, join, role == "deers", *servers, len(self.stream), str(bench.folder), users)
        command = [
            sys.executable,
            "-Wignore",
            "-m",
            "bench.speed.workers_peers",
            msgspec.json.encode(job),
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            with measured(process.pid, bench.redis_pid) as cost:
                process.stdout.readline()
            found = Results(*msgspec.json.decode(process.stdout.readline()))
        bench.redis.client().flushall()
        if peer != "bare":
            self.check(role, found)
        return Run(len(self.stream), cost)

    def check(self, role: str, found: Results) -> None:
        what = "counts" if role == "bandit" else "histories"
        if getattr(found, what) != getattr(self.stream.truth, what):
            raise Disagreement(f"the {what} differ from those of the stream")


def run(bench: Bench) -> None:
    runs: dict[str, dict[tuple[str, int], list[Run]]] = {role: defaultdict(list) for role in ROLES}
    for users, rounds in SIZES.items():
        with closing(Backlog(bench, Stream(bench.scaled(users)))) as backlog:
            for role, _ in product(ROLES, range(rounds)):
                if users >= USERS // 10:  # fewer would fit one batch
                    runs[role][OURS, users].append(backlog.run_worker(role))
                for name, (peer, join, sizes) in PEERS.items():
                    if users in sizes:
                        runs[role][name, users].append(backlog.run_peer(role, peer, join))

    for role in ROLES:
        titles = "Events a second", "A CPU second", "Without Redis", "Ratio, wall", "Ratio, CPU"
        print_head(f"The {role} worker", "Users", *titles)
        medians = {key: median_rates(each) for key, each in runs[role].items()}
        for (name, users), rates in medians.items():
            wall, cpu, own_cpu = medians[OURS, max(users, USERS // 10)]
            ratios = wall / rates[0], (own_cpu if name == BARE else cpu) / rates[1]
            cells = (f"{ratio:.2f}" if name in PEERS else "" for ratio in ratios)
            print_row(name, f"{bench.scaled(users):,}", *map(rounded, rates), *cells)


def median_rates(runs: list[Run]) -> list[float]:
    return [*map(median, zip(*map(Run.rates, runs), strict=True))]


def rounded(rate: float) -> str:
    return f"{round(rate, -2):,.0f}"
