"""From an event's 202 until a recommendation shows it, with `clickloop up` at half its capacity."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count, cycle
from statistics import median, quantiles

from bench.speed.harness import Bench, print_head, print_row
from bench.speed.stream import SLOT, Stream, publish
from bench.speed.workers import Backlog
from tests.support.processes import Service
from tests.support.site import eventually

SECONDS = 30
POLL_SECONDS = 0.01
BANNER = "banner"


def paced(rate: float, seconds: float, feed: Stream, ads: Stream) -> Iterator[tuple[str, str]]:
    """Half of the events are in a DEERS slot, and half in a bandit's."""
    started, streams = time.monotonic(), cycle([feed.records(SLOT), ads.records(BANNER)])
    for number in range(round(rate * seconds)):
        if number % 50 == 0:
            time.sleep(max(started + number / rate - time.monotonic(), 0))
        yield next(next(streams))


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


def run(bench: Bench) -> None:
    seconds = max(SECONDS * bench.scale, 3)
    with closing(Backlog(bench, Stream(bench.scaled(200_000)))) as site:
        with site.service("run", "bandit") as _, site.service("run", "deers") as _:
            rate = capacity(site) / 2
        users = round(rate * seconds / 2)
        feed, ads = Stream(users), Stream(users + 1, items=9)
        with site.service("up") as api, ThreadPoolExecutor(1) as threads:
            eventually(lambda: api.recommend(SLOT)["model"], seconds=300, pause=0.5)
            load = paced(rate, seconds, feed, ads)
            started = time.monotonic()
            loading = threads.submit(publish, load, bench.kafka.bootstrap, site.topic)
            known, numbers, waits = list(ads.items), count(), []
            while not loading.done():
                waits.append(probe(api, next(numbers), known))
            loading.result()
            rate *= seconds / (time.monotonic() - started)  # as it was really sent
    print_head(
        f"Milliseconds, at {round(rate, -2):,.0f} events a second", "Probes", "Median", "p99"
    )
    titles = "A new ad can be served", "A new user's history is used"
    for title, times in zip(titles, zip(*waits, strict=True), strict=True):
        p99 = quantiles(times, n=100, method="inclusive")[-1]
        print_row(title, len(times), f"{median(times):.0f}", f"{p99:.0f}")
