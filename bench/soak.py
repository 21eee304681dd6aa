"""Does memory level off? Ten times the demo's customers, through real Kafka and Redis.

    python -m bench.soak

Windows and retentions are cut to seconds, so that a few minutes stand for a few months.
"""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from clickloop.cli.demo import AD_CUSTOMERS, SHOP_VISITS
from tests.servers import KafkaCluster, RedisServer
from tests.support.processes import CLICKLOOP, Service, environment

CONFIG = """
lateness = "10s"
history_retention = "40s"
[limits]
replay_bytes = 2_000_000
[slots.banner]
window = "10s"
order_window = "10s"
[slots.feed]
policy = "deers"
window = "10s"
order_window = "10s"
visit_gap = "10s"
retrain_every = "10s"
"""
ROLES = ("api", "bandit", "deers", "trainer")
DEMOS = 10


def resident_mib(service):
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def main():
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        (folder / "soak.toml").write_text(CONFIG)
        kafka = running.enter_context(KafkaCluster(folder / "kafka"))
        redis = running.enter_context(RedisServer(folder / "redis"))
        settings = {"kafka": kafka.bootstrap, "redis": redis.url, "config": folder / "soak.toml"}
        roles = [running.enter_context(Service(folder, "run", each, **settings)) for each in ROLES]
        api, started = roles[0], time.monotonic()

        print("Demos  Seconds  Impressions", *(f"{each:>8}" for each in (*ROLES, "redis")), "(MiB)")
        for demo in range(1, DEMOS + 1):
            simulate = [*CLICKLOOP, "simulate", "--url", api.url, "--rate", "0", "--customers"]
            commands = [*simulate, str(AD_CUSTOMERS), "ads"], [*simulate, str(SHOP_VISITS), "shop"]
            for command in commands:
                subprocess.run(
                    command, env=environment(**settings), check=True, capture_output=True
                )
            shown = sum(sum(map(sum, api.counts(slot).values())) for slot in ("banner", "feed"))
            memory = [*map(resident_mib, roles), redis.client().info()["used_memory"] / 2**20]
            row = f"{demo:5} {time.monotonic() - started:8.0f} {shown:12,}"
            print(row, *(f"{each:8.1f}" for each in memory), flush=True)


if __name__ == "__main__":
    main()
