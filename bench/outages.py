"""How quickly does the API answer when a server is away, or a bot is at work?

    python -m bench.outages

One client asks for a DEERS slot, request after request, from the moment that the fault begins.
The bot posts 100,000 impressions in batches of 500, and asks for itself after each. A crowd
posts as many, each from another user.
"""

import json
import multiprocessing
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

import httpx

from tests.servers import KafkaCluster, RedisServer
from tests.support.events import click, impression
from tests.support.processes import Service
from tests.support.site import eventually

SECONDS = 8
USERS = 200


def measure(name, api):
    times, degraded, until = [], 0, time.monotonic() + SECONDS
    while time.monotonic() < until:
        started = time.perf_counter()
        degraded += api.recommend("feed", f"u{len(times) % USERS}")["degraded"]
        times.append(1_000 * (time.perf_counter() - started))
    figures = median(times), quantiles(times, n=100)[-1], max(times)
    print(f"{name:14}", *(f"{each:8.1f}" for each in figures), f"{degraded / len(times):9.0%}")


def flood(url, ready, is_crowd):
    """In a process of its own, so as not to hold up the client that measures."""
    shown = [impression("i1", n / 100, user=f"bot{n * is_crowd}") for n in range(100_000)]
    bodies = [json.dumps(shown[at : at + 500]) for at in range(0, len(shown), 500)]
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        ready.set()
        started = time.monotonic()
        for number, body in enumerate(bodies, start=1):
            http.post("/v1/events", content=body).raise_for_status()
            http.post("/v1/recommend", json={"slot": "feed", "user": "bot0"}).raise_for_status()
            time.sleep(max(started + SECONDS * number / len(bodies) - time.monotonic(), 0))


def main():
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        (folder / "c.toml").write_text('[slots.feed]\npolicy = "deers"')
        kafka = running.enter_context(KafkaCluster(folder / "kafka"))
        redis = running.enter_context(RedisServer(folder / "redis"))
        settings = {"kafka": kafka.bootstrap, "redis": redis.url, "config": folder / "c.toml"}
        api = running.enter_context(Service(folder, "up", **settings))
        items = " ".join(f"i{number}" for number in range(100))
        users = [f"u{number}" for number in range(USERS)]
        api.play(*(e for u in users for e in (impression(items, user=u), click("i7", user=u))))
        eventually(lambda: api.get("/v1/status")["slots"]["feed"]["model"])

        print(f"{'Milliseconds':14} {'median':>8} {'p99':>8} {'most':>8} {'degraded':>9}")
        measure("All well", api)
        processes = multiprocessing.get_context("spawn")
        for name in "Bot", "Crowd":
            ready = processes.Event()
            sender = processes.Process(target=flood, args=(api.url, ready, name == "Crowd"))
            sender.start()
            ready.wait(60)
            measure(name, api)
            sender.join()
            api.settle()
        redis.client().save()
        faults = {
            "Redis frozen": (redis.freeze, redis.thaw),
            "Redis killed": (redis.kill, redis.start),
            "Kafka killed": (kafka.kill, kafka.start),
        }
        for name, (harm, mend) in faults.items():
            api.settle()
            harm()
            measure(name, api)
            mend()


if __name__ == "__main__":
    main()
