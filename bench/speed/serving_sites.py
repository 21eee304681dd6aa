"""Deployments with counts, histories and models to serve from, and peers with copies of them."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from random import Random
from uuid import UUID

from bench.speed.harness import Bench
from clickloop.settings import load_settings
from clickloop.state.model_shelf import ModelShelf
from tests.support.processes import Service
from tests.support.site import Reader, eventually

USERS = 2_000  # of each DEERS slot
EVENTS_A_SECOND = 1_000  # that keep the bandit's counts changing
CATEGORIES = 50


def names(count: int) -> list[str]:
    return [f"item-{number}" for number in range(count)]


def new_users(count: int, random: Random) -> list[str]:
    return [str(UUID(int=random.getrandbits(128))) for _ in range(count)]


def visit(slot: str, user: str, shown: list[str], clicked: list[str]) -> list[dict]:
    clicks = [{"type": "click", "slot": slot, "user": user, "item": item} for item in clicked]
    return [{"type": "impression", "slot": slot, "user": user, "items": shown}, *clicks]


class Site(ExitStack):
    """One deployment. Its processes end with the block."""

    def __init__(self, bench: Bench, config: str) -> None:
        super().__init__()
        path = bench.folder / "serving.toml"
        path.write_text(config)
        named = bench.new_deployment()
        self.bench, self.random = bench, Random(0)
        self.redis = bench.redis.client()
        self.reader = self.enter_context(closing(Reader(load_settings(path, {}, **named))))
        self._settings = named | {"config": path}

    def service(self, *arguments: str) -> Service:
        return Service(self.bench.folder, *arguments, **self._settings)

    def peer(self, kind: str) -> Service:
        command = [sys.executable, "-m", "bench.speed.serving_peers"]
        return Service(self.bench.folder, kind, command=command, **self._settings)

    def start(self, *services: Service) -> list[Service]:
        for each in services:
            self.callback(each.start().close)
        return [each.wait_ready() for each in services]

    def stock(self, api: Service, slot: str, categories: dict[str, str | None]) -> None:
        edits = [{"item": item, "category": category} for item, category in categories.items()]
        api.http.put(f"/v1/slots/{slot}/items", json=edits).raise_for_status()
        self.redis.set(f"peer:items:{slot}", json.dumps(categories))

    def show_ads(self, api: Service, slot: str, rates: dict[str, float], times: int) -> None:
        """Each ad so many times, with clicks at its rate."""
        self.stock(api, slot, dict.fromkeys(rates))
        ads, events = list(rates), []
        for user in new_users(times, self.random):
            for shown in (ads[at : at + 1_000] for at in range(0, len(ads), 1_000)):
                clicked = [ad for ad in shown if self.random.random() < rates[ad]]
                events += visit(slot, user, shown, clicked)
        self.reader.send(*events)

    def copy_counts(self, slot: str) -> None:
        fields = {}
        for item, (successes, failures) in self.reader.counts(slot).items():
            fields |= {f"s:{item}": successes, f"f:{item}": failures}
        self.redis.hset(f"peer:counts:{slot}", mapping=fields)

    @contextmanager
    def changing(self, rates_by_slot: dict[str, dict[str, float]]) -> Iterator[None]:
        """Impressions keep coming, evenly over those slots and their ads."""
        stop, random = threading.Event(), Random(1)
        slots = [(slot, list(rates), rates) for slot, rates in rates_by_slot.items()]

        def send() -> None:
            while not stop.wait(0.05):
                events = []
                for user in new_users(EVENTS_A_SECOND // 20, random):
                    slot, ads, rates = random.choice(slots)
                    ad = random.choice(ads)
                    events += visit(slot, user, [ad], [ad] * (random.random() < rates[ad]))
                self.reader.send(*events)

        sender = threading.Thread(target=send)
        sender.start()
        try:
            yield
        finally:
            stop.set()
            sender.join()

    def fill_feed(self, api: Service, slot: str, size: int) -> list[str]:
        """Returns users in mid-visit, with both sequences full: four lists of six, half clicked."""
        items = names(size)
        self.stock(api, slot, {item: f"kind-{n % CATEGORIES}" for n, item in enumerate(items)})
        users, events = new_users(max(self.bench.scaled(USERS), 200), self.random), []
        for user in users:
            shown = self.random.sample(range(min(size, 5_000)), 24)
            for at in range(0, len(shown), 6):
                listed = shown[at : at + 6]
                liked = sorted(listed, key=lambda n: n % CATEGORIES + self.random.gauss(0, 20))[:3]
                events += visit(slot, user, [items[n] for n in listed], [items[n] for n in liked])
        self.reader.send(*events)
        return users

    def train(self, api: Service, users_by_slot: dict[str, list[str]]) -> None:
        """Until each slot has a model. The peers get the same weights and histories."""
        with self.service("run", "trainer"):
            for slot in users_by_slot:
                eventually(ModelShelf(self.reader.deployment, slot).models, seconds=300, pause=0.5)
        api.settle()
        for slot, users in users_by_slot.items():
            shelf = ModelShelf(self.reader.deployment, slot)
            self.redis.set(f"peer:model:{slot}", shelf.weights(shelf.to_serve()[0].version))
            histories = zip(users, self.reader.histories(slot, users), strict=True)
            self.redis.mset({f"peer:history:{u}": json.dumps([*h.values()]) for u, h in histories})
