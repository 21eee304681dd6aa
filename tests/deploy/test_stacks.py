"""The compose stack and the chart's pods, running from the image's wheel under a real Prometheus.

Both use the compose file's Kafka and Redis.
"""

import json
import re
import time
from contextlib import closing

import httpx
import pytest
from kafka import KafkaAdminClient, KafkaProducer

from tests.deploy.chart import EVERYTHING, Release
from tests.deploy.containers import Network
from tests.deploy.image import Image
from tests.deploy.queries import Prometheus, panels, rules
from tests.support.site import eventually

ROLES = "api", "bandit", "deers", "trainer"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="module")
def servers(compose, tmp_path_factory):
    with closing(Network(tmp_path_factory.mktemp("network"))) as network:
        compose.up(network, ["kafka", "redis"])
        yield network


@pytest.fixture
def network(servers):
    """Ends all that a test has added to the servers."""
    yield servers
    added = [
        servers.containers.pop(host) for host in servers.containers.keys() - {"kafka", "redis"}
    ]
    for container in added:
        container.kill()
    for each in added:
        assert "Traceback" not in each.log, each.log


def client(container, token):
    headers = {"authorization": f"Bearer {token}"}
    return httpx.Client(base_url=container.url(), headers=headers, trust_env=False, timeout=60)


def settle(api):
    eventually(lambda: api.get("/v1/status").json().get("lag") == 0, pause=0.3)


def shows(prometheus, query, label, expected):
    """Wait for a scrape to bring it."""
    try:
        eventually(lambda: prometheus.values(query, label) == pytest.approx(expected), pause=0.3)
    except AssertionError:
        assert prometheus.values(query, label) == pytest.approx(expected), query


def test_the_compose_stack_fills_every_panel_and_agrees_with_the_api(compose, network, image):
    compose.up(network, ["prometheus", *ROLES], image)
    containers = network.containers
    with (
        closing(Prometheus(containers["prometheus"])) as prometheus,
        client(containers["api"], compose.secrets["CLICKLOOP_ADMIN_TOKEN"]) as api,
    ):
        assert api.get("/v1/status", headers={"authorization": ""}).status_code == 401
        simulators = [
            compose.container(network, name, image).start()
            for name, service in compose.services.items()
            if service.get("profiles") == ["simulate"]
        ]
        panel = panels(step="5s", window="1m")
        # The simulators lose no impression, so no outcome has a reason. The chart's test has one.
        waiting = {query for queries in panel.values() for query in queries}
        waiting.remove(panel["Unmatched outcomes"][1])

        def without_data():
            assert all(each.running for each in simulators), [each.log for each in simulators]
            api.post("/v1/events", json={"type": "click"})
            waiting.difference_update([query for query in waiting if prometheus.values(query)])
            lifts = prometheus.values(panel["Lift"][0], "slot")
            return sorted(waiting) or sorted({"banner", "feed"} - lifts.keys())

        deadline = time.monotonic() + 240
        while missing := without_data():
            assert time.monotonic() < deadline, missing
            time.sleep(1)
        for simulator in simulators:
            simulator.stop()
        settle(api)

        counts = {slot: api.get(f"/v1/slots/{slot}").json() for slot in ("banner", "feed")}
        won = {slot: each["successes"] for slot, each in counts.items()}
        shown = {slot: won[slot] + each["failures"] for slot, each in counts.items()}
        lifts = {slot: each["lift"] for slot, each in api.get("/v1/status").json()["slots"].items()}
        for title, expected in {
            "Impressions": shown,
            "Successes": won,
            "Overall click rate": {slot: won[slot] / shown[slot] for slot in won},
            "Lift": {slot: lift["relative_return"] for slot, lift in lifts.items()},
            "Lift at least": {slot: lift["low"] for slot, lift in lifts.items()},
            "Extra revenue": {slot: lift["extra_revenue"] for slot, lift in lifts.items()},
        }.items():
            shows(prometheus, panel[title][0], "slot", expected)
        rates = {
            ad["item"]: ad["successes"] / trials
            for ad in counts["banner"]["items"]
            if (trials := ad["successes"] + ad["failures"])
        }
        shows(prometheus, panels(slot="banner")["Estimated rate"][0], "item", rates)
        shows(prometheus, panel["Replicas up"][0], "role", dict.fromkeys(ROLES, 1))
        shows(prometheus, panel["Lag"][0], "worker", {"bandit": 0, "deers": 0})

        (group,) = prometheus.get("/rules")["groups"]
        assert [rule["name"] for rule in group["rules"]] == list(rules())
        assert not [rule for rule in group["rules"] if rule["health"] == "err"]
        # promtool would pass a misspelt name or label.
        expressions = "".join(rule["expr"] for rule in rules().values())
        selectors = set(re.findall(r"\w+\{.*?\}", expressions))
        selectors.remove('clickloop_unmatched_outcomes_total{job="clickloop", worker="bandit"}')
        for selector in selectors:
            eventually(lambda selector=selector: prometheus.values(selector), pause=0.3)
        assert "clickloop_unmatched_outcomes_total" in prometheus.get("/metadata")

        containers["trainer"].kill()
        shows(prometheus, "clickloop_model_pinned", "slot", {"feed": 0})
        version = api.get("/v1/status").json()["slots"]["feed"]["model"]
        containers["api"].execute("clickloop", "models", "feed", "--pin", str(version))
        eventually(lambda: 'clickloop_model_pinned{slot="feed"} 1.0' in api.get("/metrics").text)

        # The checks notice an outage, no stale count is reported, and the volumes hold the data.
        containers["redis"].stop()
        assert not compose.is_healthy(containers["redis"])
        eventually(lambda: not compose.is_healthy(containers["bandit"]), pause=0.3)
        during = api.get("/metrics").text
        assert "clickloop_degraded 1.0" in during
        assert "clickloop_impressions" not in during
        for role in "bandit", "deers":  # or they would count it all again
            containers[role].kill()
        containers["redis"].start().wait_for(lambda: compose.is_healthy(containers["redis"]))
        eventually(lambda: api.get("/v1/slots/banner").json().get("successes") == won["banner"])
        assert list(containers["kafka"].root.glob("var/lib/kafka/data/clickloop.events-0/*.log"))

    for role in ROLES:  # as the root is read-only
        written = {each.name for each in containers[role].root.iterdir()} - {"etc", "server.log"}
        assert written == {"tmp"}


def visits(prefix, shown, clicked):
    """So many users see the ad `a`, and the first of them click."""
    kinds = [("impression", shown), ("click", clicked)]
    return [
        {"type": kind, "user": f"{prefix}{n}", "item": "a", "slot": "banner"}
        for kind, count in kinds
        for n in range(count)
    ]


def test_the_charts_panels_stay_right_through_a_rebalance_a_restart_and_a_reset(
    compose, network, image
):
    release = Release(
        *EVERYTHING,
        "--set=serviceMonitor.interval=1s",
        "--set=settings.name=chart,settings.partitions=2,settings.lateness=1s",
        "--set=settings.slots.brief.window=1s",
    )
    kafka = network.address("kafka", 9092)  # as from outside the stack
    with closing(KafkaAdminClient(bootstrap_servers=kafka)) as admin:
        admin.create_topics({"tracks": {"num_partitions": 1, "replication_factor": 1}})
    replicas = dict.fromkeys(release.pods(), 1) | {"api": 2, "bandit": 2}
    pods = [
        release.pod(network, role, number, image, compose.secrets)
        for role, count in replicas.items()
        for number in range(count)
    ]
    pods = {pod.host: pod.start() for pod in pods}
    operated = release.prometheus(network, pods, compose.secrets).start()
    for pod in pods.values():
        for kind in "startup", "readiness", "liveness":
            pod.wait_for(lambda pod=pod, kind=kind: release.probe(pod, kind) or time.sleep(0.3))

    job = "web/clickloop-shop"
    panel = panels(job, slot="banner", step="1s", window="10m")
    with (
        closing(Prometheus(operated)) as prometheus,
        client(pods["api-0"], compose.secrets["CLICKLOOP_ADMIN_TOKEN"]) as api,
    ):

        def totals_become(shown, won):
            """On every replica, and for longer than a step of the graphs."""
            for metric, total in ("impressions", shown), ("successes", won):
                series = f'clickloop_{metric}{{slot="banner"}}'
                for extreme in "min", "max":
                    query = f"{extreme}({extreme}_over_time({series}[2s]))"
                    shows(prometheus, query, "", {None: total})
                shows(prometheus, panel[metric.title()][0], "slot", {"banner": total})

        shows(prometheus, panel["Replicas up"][0], "role", replicas)
        shows(prometheus, 'clickloop_impressions{slot="banner"} offset 2s', "slot", {"banner": 0})
        unmatched = {"type": "click", "user": "stray", "item": "a", "slot": "brief"}
        api.post("/v1/events", json=[*visits("first", 200, 50), unmatched]).raise_for_status()
        totals_become(200, 50)
        shows(prometheus, panel["Click rate"][0], "slot", {"banner": 0.25})

        pods["bandit-0"].stop()
        pods["api-1"].kill()
        api.post("/v1/events", json=visits("second", 99, 10)).raise_for_status()
        track = {"type": "track", "event": "Promotion Viewed", "userId": "tracked"}
        track["properties"] = {"promotion_id": "a", "position": "banner"}
        with closing(KafkaProducer(bootstrap_servers=kafka)) as producer:
            producer.send("tracks", json.dumps(track).encode()).get(timeout=60)
        pods["api-1"].start()
        totals_become(300, 60)
        shows(prometheus, panel["Click rate"][0], "slot", {"banner": 0.2})

        reset = pods["api-0"].execute("clickloop", "reset", "banner")
        assert reset.returncode == 0, reset.stderr
        totals_become(0, 0)
        api.post("/v1/events", json=visits("third", 100, 60)).raise_for_status()
        totals_become(100, 60)
        shows(prometheus, panel["Overall click rate"][0], "slot", {"banner": 0.6})
        shows(prometheus, panel["Click rate"][0], "slot", {"banner": 120 / 400})
        shows(prometheus, panel["Traffic share"][0], "item", {"a": 1})
        shows(prometheus, panel["Replicas up"][0], "role", replicas | {"bandit": 1})

        eventually(lambda: prometheus.values(panel["Unmatched outcomes"][1], "reason"), pause=0.3)
        behind = eventually(lambda: prometheus.values(panel["Behind by"][0], "worker"))
        assert behind.keys() == {"bandit", "deers", "ingest.tracks"}
        # Without traffic too, or the alert would take a quiet worker for a stalled one.
        moved_on = f"min(clickloop_read_until_timestamp_seconds) > {time.time()}"
        eventually(lambda: prometheus.values(moved_on), pause=0.3)
        for scaler in release.all("ScaledObject").values():
            shows(prometheus, scaler["spec"]["triggers"][0]["metadata"]["query"], "", {None: 0})
        (group,) = prometheus.get("/rules")["groups"]
        assert all(f'job="{job}"' in rule["query"] for rule in group["rules"])
