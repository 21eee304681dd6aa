"""Does memory level off? Ten times the demo's customers, through real Kafka and Redis.

    python -m bench.soak

Windows and retentions are cut to seconds, so that a few minutes stand for a few months. One
customer in ten asks the API; the others are shown the same answer, to leave the cores some room.
Each demo also brings passers-by: from the third, the API remembers all the histories that it can.
"""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from clickloop import clock
from clickloop.api.recent_histories import REMEMBERED_USERS
from clickloop.cli.demo import AD_CUSTOMERS, SHOP_VISITS
from clickloop.decisions import new_decision_id
from clickloop.producers.api_client import ApiClient
from clickloop.producers.customers import AdCustomers, ShopCustomers
from clickloop.producers.simulation import simulate
from clickloop.settings import Settings
from tests.servers import KafkaCluster, RedisServer
from tests.support.processes import Service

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


class SparingClient(ApiClient):
    def __init__(self, url):
        super().__init__(url, Settings())
        self._waiting = []

    def recommend(self, slot, users):
        asked = super().recommend(slot, users[::10])
        answers = ((user, asked[number // 10]) for number, user in enumerate(users))
        return [replace(a, user=user, decision=new_decision_id(a.source)) for user, a in answers]

    def publish(self, events):
        self._waiting += events
        if len(self._waiting) >= 500:
            super().publish(self._waiting)
            self._waiting = []


def pass_by(api, demo, items):
    """Each is shown one list, and then asks."""
    users = [f"passer-{demo}-{number}" for number in range(4 * REMEMBERED_USERS // DEMOS)]
    api.play(*({"type": "impression", "slot": "feed", "user": u, "items": items} for u in users))
    client = ApiClient(api.url, Settings())
    for start in range(0, len(users), 16):
        client.recommend("feed", users[start : start + 16])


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
        api, client, started = roles[0], SparingClient(roles[0].url), time.monotonic()

        print("Demos  Seconds  Impressions", *(f"{each:>8}" for each in (*ROLES, "redis")), "(MiB)")
        for demo in range(1, DEMOS + 1):
            crowds = {
                "banner": AdCustomers(AD_CUSTOMERS, seed=demo, mean_delay=50 * clock.MILLISECOND),
                "feed": ShopCustomers(SHOP_VISITS, seed=1, visit_gap=10 * clock.SECOND),
            }
            for slot, crowd in crowds.items():
                for _ in simulate(crowd, slot, client, client, rate=0):
                    pass
            pass_by(api, demo, [edit.item for edit in crowds["feed"].catalogue[:5]])
            shown = sum(sum(map(sum, api.counts(slot).values())) for slot in ("banner", "feed"))
            memory = [*map(resident_mib, roles), redis.client().info()["used_memory"] / 2**20]
            row = f"{demo:5} {time.monotonic() - started:8.0f} {shown:12,}"
            print(row, *(f"{each:8.1f}" for each in memory), flush=True)


if __name__ == "__main__":
    main()
