"""From an event's 202 until a recommendation shows it, with the workers at half their capacity.

The trainer is stopped once there is a model: on two cores it would take one.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from statistics import median, quantiles

from bench.speed.harness import Bench, print_head, print_row
from bench.speed.stream import SLOT, Stream, publish
from bench.speed.workers import Backlog
from tests.support.processes import Service
from tests.support.site import eventually

SECONDS = 15
POLL_SECONDS = 0.01
BANNER = "banner"


def paced(records: list[tuple[str, str]], rate: float) -> Iterator[tuple[str, str]]:
    started = time.monotonic()
    for number, record in enumerate(records):
        if number % 50 == 0:
            time.sleep(max(started + number / rate - time.monotonic(), 0))
        yield record


def mixed(count: int, feed: Stream, ads: Stream) -> list[tuple[str, str]]:
    """Half of the events are in a DEERS slot, and half in a bandit's."""
    pairs = zip(feed.records(SLOT), ads.records(BANNER), strict=False)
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


def probe(api: Service, number: int, ads: list[str]) -> tuple[float, float]:
    """A new ad becomes the only one that is not excluded; a new user becomes known."""
    ad, user = f"new-ad-{number}", f"new-user-{number}"
    in_banner = {"user": user, "item": ad, "slot": BANNER}
    bandit = wait(api, in_banner, lambda: api.recommend(BANNER, exclude=ads)["items"])
    ads.append(ad)
    in_feed = {"user": user, "item": "probe", "slot": SLOT}
    return bandit, wait(api, in_feed, lambda: api.recommend(SLOT, user)["known_user"])


def waits_under(site: Backlog, api: Service, rate: float, seconds: float, known: list[str]) -> None:
    count = round(rate * seconds)
    feed, ads = Stream(count // 2), Stream(count // 2 + 1, items=9)
    records, waits = mixed(count, feed, ads), []
    known += ads.items
    with ThreadPoolExecutor(1) as threads:
        started = time.monotonic()
        load = threads.submit(publish, paced(records, rate), site.bench.kafka.bootstrap, site.topic)
        while not load.done():
            waits.append(probe(api, len(known), known))
        load.result()
    sent = count / (time.monotonic() - started)
    cells = []
    for times in zip(*waits, strict=True):
        cells += f"{median(times):.0f}", f"{quantiles(times, n=100, method='inclusive')[-1]:.0f}"
    print_row(f"{round(sent, -2):,.0f}", len(waits), *cells)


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
            print_head("Events a second", "Probes", *titles)
            known: list[str] = []
            for share in 0.1, 0.25, 0.5:
                waits_under(site, api, share * most, max(SECONDS * bench.scale, 3), known)
