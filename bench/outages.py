"""How quickly does the API answer when a server is away, or a bot is at work?

    python -m bench.outages

One client asks for a DEERS slot, request after request, from the moment that the fault begins.
"""

import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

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


def bot(api):
    for start in range(0, 100_000, 500):
        shown = [impression("i1", at / 100, user="bot") for at in range(start, start + 500)]
        api.http.post("/v1/events", json=shown)
        api.recommend("feed", "bot")
        time.sleep(SECONDS / 200)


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
        sender = threading.Thread(target=bot, args=(api,))
        sender.start()
        measure("Bot", api)
        sender.join()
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
