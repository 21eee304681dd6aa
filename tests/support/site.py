"""A deployment whose workers run in the test's own process, one round at a time."""

import json
import secrets
import time
from contextlib import ExitStack, closing

from clickloop.health import Health
from clickloop.settings import load_settings
from clickloop.state.checkpoint import read_checkpoints
from clickloop.state.counts import SlotCounts
from clickloop.state.deployment import Deployment
from clickloop.state.histories import read_histories
from clickloop.state.replay_buffer import ReplayBuffer
from clickloop.state.status import read_status
from clickloop.workers.bandit import BanditRole
from clickloop.workers.deers import DeersRole
from clickloop.workers.loop import Loop

SLOTS = {"feed": {"policy": "deers"}}


def unique_name():
    return f"test-{secrets.token_hex(4)}"


def eventually(condition, seconds=60, pause=0.05):
    """Wait for a truthy result. The limit only keeps a failure from hanging the run."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} s"
        time.sleep(pause)
    return result


class Reader:
    """Reads what the workers have stored, and writes to their topic."""

    def __init__(self, settings):
        self.settings = settings
        self.deployment = Deployment(settings)

    def close(self):
        self.deployment.close()

    def send(self, *events):
        self.deployment.publish(
            (str(event["user"]), json.dumps(event).encode()) for event in events
        )

    def send_raw(self, partition, *values):
        letters = [(partition, b"", value) for value in values]
        return self.deployment.log.append(self.deployment.topics.events, letters)

    def status(self):
        return read_status(self.deployment)

    def checkpoints(self, worker="bandit"):
        return read_checkpoints(self.deployment.store, worker, self.deployment.control.homes)

    def slot_counts(self, slot):
        self.deployment.control.refresh()
        counts = SlotCounts(self.deployment.store, self.deployment.series(slot))
        counts.refresh(self.checkpoints(), None)
        return counts

    def counts(self, slot):
        counts = self.slot_counts(slot)
        evidence = counts.evidence(0)
        pairs = zip(evidence.successes.tolist(), evidence.failures.tolist(), strict=True)
        return {item: pair for item, pair in zip(counts.items, pairs, strict=True) if any(pair)}

    def histories(self, slot, users):
        self.deployment.control.refresh()
        found = read_histories(self.deployment, [(slot, user) for user in users])
        return [{"clicked": each.clicked_items, "skipped": each.skipped_items} for each in found]

    def history(self, user, slot="feed"):
        return self.histories(slot, [user])[0]

    def trails(self, slot="feed"):
        return [trail for trail, _ in ReplayBuffer(self.deployment, slot).read()]

    def records(self, topic):
        log = self.deployment.log
        ends = log.ends(topic, log.identify(topic).partitions)
        return [each for n, end in enumerate(ends) for each in log.read(topic, n, 0, end)]

    def dead_letters(self):
        return [
            json.loads(each.value) for each in self.records(self.deployment.topics.dead_letters)
        ]

    def assert_matches(self, expected):
        for slot, counts in expected.counts.items():
            assert self.counts(slot) == counts, f"the counts of {slot}"
        for slot in self.settings.deers_slots:
            wanted = {user: each for (s, user), each in expected.histories.items() if s == slot}
            assert dict(zip(wanted, self.histories(slot, wanted), strict=True)) == wanted


class Site(Reader):
    def __init__(self, workers=(BanditRole, DeersRole), **settings):
        self.given = {"name": unique_name(), "slots": SLOTS} | settings
        super().__init__(load_settings(None, {}, **self.given))
        self.deployment.record_rules()
        self._resources = ExitStack()
        self.workers = {}
        for kind in workers:
            own = self._resources.enter_context(Deployment(self.settings))
            role, health = kind(own), Health()
            loop = Loop.over_events(own, role, health)
            subscription = own.log.subscribe(own.topics.events, loop.group)
            self._resources.enter_context(closing(subscription))
            self.workers[role.name] = loop, subscription, health

    def close(self):
        self._resources.close()
        super().close()

    def turn(self, *names):
        for name in names or self.workers:
            loop, subscription, _ = self.workers[name]
            loop.turn(subscription)

    def work_until(self, condition):
        return eventually(lambda: self.turn() or condition(), pause=0)

    def settle(self):
        self.work_until(lambda: not any(self.status().workers[n].lag for n in self.workers))

    def play(self, *events):
        self.send(*events)
        self.settle()
