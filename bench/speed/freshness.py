"""From an event's 202 until a recommendation shows it, with the workers at half their capacity.

The trainer is stopped once there is a model: on two cores it would take one.
"""

import gc
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice, product
from random import Random
from statistics import median, quantiles
from uuid import uuid4

from bench.speed.harness import Bench, print_head, print_row
from bench.speed.stream import SLOT, Stream, publish, uuids
from bench.speed.workers import Backlog
from tests.support.processes import Service
from tests.support.site import eventually

SECONDS = 15
POLL_SECONDS = 0.01


def paced(records: list[tuple[str, str]], rate: float) -> Iterator[tuple[str, str]]:
    started = time.monotonic()
    for number, record in enumerate(records):
        if number % 50 == 0:
            time.sleep(max(started + number / rate - time.monotonic(), 0))
        yield record


def mixed(count: int, slot: str, banner: Stream) -> list[tuple[str, str]]:
    """Half of the events are in a DEERS slot, and half in a bandit's."""
    pairs = zip(Stream(count // 2).records(SLOT), banner.records(slot), strict=False)
    return list(islice(chain.from_iterable(pairs), count))


def capacity(site: Backlog) -> float:
    """Events a second that both workers, running at once, take off a backlog."""

    def done() -> int:
        return min(site.offset("bandit"), site.offset("deers"))

    skipped, started = eventually(done, pause=0.01), time.monotonic()
    eventually(lambda: done() == len(site.stream), seconds=600)
    return (len(site.stream) - skipped) / (time.monotonic() - started)


def wait(api: Service, event: dict[str, str], shows: Callable[[], object]) -> float:
    api.http.post("/v1/events", json=event | {"type": "impression"}).raise_for_status()
    accepted = time.monotonic()
    eventually(shows, pause=POLL_SECONDS)
    return 1_000 * (time.monotonic() - accepted)


def probe(api: Service, slot: str, earlier: list[str]) -> tuple[float, float]:
    """A new ad becomes the only one that may be served; a new user becomes known."""
    name = str(uuid4())
    in_banner = {"user": name, "item": name, "slot": slot}
    bandit = wait(api, in_banner, lambda: api.recommend(slot, exclude=earlier)["items"])
    earlier.append(name)
    in_feed = {"user": name, "item": "probe", "slot": SLOT}
    return bandit, wait(api, in_feed, lambda: api.recommend(SLOT, name)["known_user"])


def stock(site: Backlog, api: Service, slot: str, ads: list[str]) -> None:
    """Ads with counts in every partition. They are retired, so that a new one stands out."""
    retired = [{"item": ad, "active": False} for ad in ads]
    api.http.put(f"/v1/slots/{slot}/items", json=retired).raise_for_status()
    for user in uuids(3 * site.deployment.control.homes, Random(0)):
        lists = (ads[at : at + 1_000] for at in range(0, len(ads), 1_000))
        site.send(*({"type": "impression", "slot": slot, "user": user, "items": s} for s in lists))
    api.settle()


def waits_under(site: Backlog, api: Service, rate: float, seconds: float, size: int) -> None:
    count, slot = round(rate * seconds), f"banner-{uuid4()}"
    banner = Stream(count // 2 + 1, items=size)
    stock(site, api, slot, banner.items)
    records, waits, earlier = mixed(count, slot, banner), [], []
    gc.freeze()  # a collection here would count as waiting
    with ThreadPoolExecutor(1) as threads:
        started = time.monotonic()
        load = threads.submit(publish, paced(records, rate), site.bench.kafka.bootstrap, site.topic)
        while not load.done():
            waits.append(probe(api, slot, earlier))
        load.result()
    sent = count / (time.monotonic() - started)
    cells = []
    for times in zip(*waits, strict=True):
        cells += f"{median(times):.0f}", f"{quantiles(times, n=100, method='inclusive')[-1]:.0f}"
    print_row(f"{round(sent, -2):,.0f}", f"{size:,}", len(waits), *cells)


def run(bench: Bench) -> None:
    with (
        closing(Backlog(bench, Stream(bench.scaled(150_000)))) as site,
        closing(site.service("run", "bandit").start()),
        closing(site.service("run", "deers").start()),
    ):
        most = capacity(site)
        print(f"Both workers at once take {round(most, -2):,.0f} events a second.")
        with site.service("run", "api") as api:
            with site.service("run", "trainer", **{f"slots__{SLOT}__retrain_every": "2s"}):
                eventually(lambda: api.recommend(SLOT)["model"], seconds=300, pause=0.5)
            titles = "New ad, median ms", "p99", "New history, median ms", "p99"
            print_head("Events a second", "Ads", "Probes", *titles)
            for share, size in product((0.1, 0.25, 0.5), (9, 10_000)):
                waits_under(site, api, share * most, max(SECONDS * bench.scale, 3), size)
