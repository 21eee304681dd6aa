"""A seeded clickstream of single-item records, with the counts and histories that it implies."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from random import Random
from uuid import UUID

from confluent_kafka import Producer

from clickloop import clock

SLOT = "feed"
USERS_A_SECOND = 5_000
CLICK_RATE = 0.12
CHECKED_USERS = 1_000


def uuids(count: int, random: Random) -> list[str]:
    return [str(UUID(int=random.getrandbits(128), version=4)) for _ in range(count)]


@dataclass
class Results:
    counts: dict[str, list[int]]  # successes and failures, by item
    histories: dict[str, list[list[str]]]  # clicked and skipped, of some users


class Stream:
    """Each user comes once, and sees one item after another, seconds apart."""

    def __init__(self, users: int, items: int = 1_000, impressions: float = 1.35) -> None:
        random = Random(users)
        self.items = uuids(items, random)
        self.users = uuids(users, random)
        checked = set(random.sample(self.users, min(users, CHECKED_USERS)))
        start = clock.now() // clock.MILLISECOND - 3_600_000
        self._events: list[tuple[int, str, str, str]] = []
        shown, clicked, histories = Counter(), Counter(), {}
        for number, user in enumerate(self.users):
            ts, history = start + number * 1_000 // USERS_A_SECOND, [[], []]
            for item in random.sample(self.items, int(impressions + random.random())):
                self._events.append((ts, "impression", user, item))
                shown[item] += 1
                ts += random.randrange(2_000, 10_000)
                if is_click := random.random() < CLICK_RATE:
                    self._events.append((ts - 1_000, "click", user, item))
                    clicked[item] += 1
                history[not is_click].append(item)
            if user in checked:
                histories[user] = [sequence[-10:] for sequence in history]
        self._events.sort()
        counts = {item: [clicked[item], n - clicked[item]] for item, n in shown.items()}
        self.truth = Results(counts, histories)

    def __len__(self) -> int:
        return len(self._events)

    def records(self, slot: str = SLOT) -> Iterator[tuple[str, str]]:
        for number, (ts, kind, user, item) in enumerate(self._events):
            event = {"type": kind, "user": user, "item": item, "slot": slot, "ts": ts}
            yield user, json.dumps(event | {"id": f"e{number}"})


def publish(records: Iterable[tuple[str, str]], kafka: str, topic: str) -> None:
    """Keyed by user, and partitioned as Kafka's Java client would."""
    options = {"partitioner": "murmur2_random", "compression.type": "lz4", "linger.ms": 20}
    producer = Producer(options | {"bootstrap.servers": kafka, "enable.idempotence": True})
    for number, (user, event) in enumerate(records, 1):
        producer.produce(topic, event, user)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
