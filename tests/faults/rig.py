"""A whole deployment on servers that a test may harm, with a stream of events to check it by."""

import random
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

import httpx
from kafka.errors import KafkaError

from clickloop.backends.log import Topic
from clickloop.clock import DAY
from clickloop.errors import Unavailable
from clickloop.settings import load_settings
from tests.faults.senders import NEEDS, SENDERS
from tests.support.oracle import expect
from tests.support.processes import Service
from tests.support.site import Reader, eventually, unique_name
from tests.support.traffic import RULES, disordered, traffic

SABOTEUR = [sys.executable, str(Path(__file__).with_name("saboteur.py"))]
CONFIG = """
partitions = 4
session_timeout = "2s"
[limits]
replay_bytes = 8_000_000
[slots.banner]
success = "order"
credit = "last_click"
[slots.feed]
policy = "deers"
retrain_every = "3m"
deers = { passes = 0.02 }
"""
ROLES = ("api", "bandit", "deers", "trainer", "ingest")
SEND_FAILURES = Unavailable, KafkaError, httpx.HTTPError, subprocess.SubprocessError


class Rig:
    def __init__(self, folder, kafka, store, seed, roles=ROLES):
        self.folder, self.kafka, self.store = folder, kafka, store
        self.rng = random.Random(seed)
        self.sent = Counter()  # events, by sender
        (folder / "rig.toml").write_text(CONFIG)
        self._settings = {"kafka": kafka.bootstrap, "redis": store.url, "name": unique_name()}
        self.reader = Reader(load_settings(folder / "rig.toml", {}, **self._settings))
        self.topic = self.reader.deployment.topics.events
        self.source = f"{self._settings['name']}-their-own"
        self.reader.deployment.log.create([Topic(self.source, 3, DAY)])
        self.services = {role: [] for role in roles}
        self._resources = ExitStack()
        self._senders = cycle(name for name in SENDERS if name not in NEEDS or NEEDS[name] in roles)
        self._counts = defaultdict(lambda: defaultdict(lambda: (0, 0)))
        self._events, self._waiting = [], []

    def __enter__(self):
        with ExitStack() as undo:
            undo.callback(self.__exit__)
            for service in [self.add(role) for role in self.services]:
                service.wait_ready()
            undo.pop_all()
        return self

    def __exit__(self, failure=None, *_):
        self.reader.close()
        for service in (each for group in self.services.values() for each in group if failure):
            service.kill()  # so that a slow exit cannot hide the failure
        self._resources.close()

    @property
    def api(self):
        return self.services["api"][0]

    def add(self, role, **variables):
        settings = self._settings | {"config": self.folder / "rig.toml"}
        flags = ["--topic", self.source] if role == "ingest" else []
        service = Service(self.folder, "run", *flags, role, command=SABOTEUR, **settings)
        self._resources.callback(service.close)
        self.services[role].append(service.start(**variables))
        return service

    def begin_round(self, size):
        """New users, whose events go out shuffled and partly twice."""
        self._events = traffic(self.rng.getrandbits(32), size)
        self._waiting = disordered(self._events, self.rng)

    def pump(self, count, sender=None):
        """Send the next events. A failed send is repeated, as a client would."""
        events, self._waiting = self._waiting[:count], self._waiting[count:]
        events = events or self.rng.sample(self._events, 50)  # repeats keep batches coming
        name = sender or next(self._senders)

        def send():
            with suppress(*SEND_FAILURES):
                return SENDERS[name](self, events) is None

        eventually(send, seconds=120, pause=0.2)
        self.sent[name] += len(events)

    def settle(self):
        def is_settled():
            for service in (each for group in self.services.values() for each in group):
                assert service.running, service.log
            with suppress(Unavailable):
                workers = self.reader.status().workers
                return not any(
                    each.lag
                    for name, each in workers.items()
                    if name.partition(".")[0] in self.services
                )

        eventually(is_settled, seconds=900, pause=0.2)

    def end_round(self):
        """Send the rest, then check all counts so far, and the users of this round."""
        while self._waiting:
            self.pump(5_000, "keyed")
        expected = expect(self._events, RULES)
        for slot, counts in expected.counts.items():
            for item, (successes, failures) in counts.items():
                before = self._counts[slot][item]
                self._counts[slot][item] = before[0] + successes, before[1] + failures
        expected.counts = {slot: dict(counts) for slot, counts in self._counts.items()}
        self.settle()
        if "deers" not in self.services:
            expected.histories = {}
        self.reader.assert_matches(expected)
        if "deers" in self.services:
            self._check_replay_buffer(expected)

    def _check_replay_buffer(self, expected):
        wanted = [
            seen for (slot, _), seen in expected.impressions.items() if slot == "feed" and seen
        ]
        stored = Counter(
            tuple(
                sorted(
                    (showing.ts // 1_000, item, index in showing.feedback)
                    for showing in trail.showings
                    if showing.shown
                    for index, item in enumerate(showing.items)
                )
            )
            for trail in self.reader.trails()
        )
        assert [seen for seen in wanted if stored[tuple(seen)] != 1] == []
