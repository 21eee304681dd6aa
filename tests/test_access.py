"""Tokens, TLS, secrets, and servers that are shared or unfit."""

import socket

import httpx
import pytest

from clickloop import health
from clickloop.probes import serving_probes
from tests.servers import KafkaCluster, RedisServer
from tests.support.events import click, impression
from tests.support.processes import Service, refusal
from tests.support.site import eventually, unique_name

TOKENS = {"client_token": "c-hush", "monitor_token": "m-hush", "admin_token": "a-hush"}
ROUTES = [
    ("POST", "/v1/recommend", {"user": "u"}, {"client_token"}),
    ("POST", "/v1/events", [], {"client_token"}),
    ("GET", "/v1/status", None, {"monitor_token"}),
    ("GET", "/v1/slots/a", None, {"monitor_token"}),
    ("GET", "/metrics", None, {"monitor_token"}),
    ("PUT", "/v1/items", [], set()),
    ("PUT", "/v1/slots/a/items", [], set()),
    ("GET", "/v1/slots/a/users/u", None, set()),
    ("DELETE", "/v1/users/u", None, set()),
]


def test_each_token_opens_only_its_own_routes(embedded, tmp_path):
    with Service(tmp_path, "run", "api", **embedded, **TOKENS) as api:
        for method, path, body, holders in ROUTES:
            for name, token in (TOKENS | {"wrong": "guess", "none": None}).items():
                headers = {"authorization": f"Bearer {token}"} if token else {}
                status = api.http.request(method, path, json=body, headers=headers).status_code
                if name in holders | {"admin_token"}:
                    assert status not in (401, 403), (path, name)
                else:
                    assert status == (403 if name in TOKENS else 401), (path, name)
    assert "hush" not in api.log


@pytest.mark.parametrize("command", [("up",), ("run", "api")])
def test_the_api_leaves_loopback_only_with_tokens(embedded, command):
    assert "CLICKLOOP_ADMIN_TOKEN" in refusal(
        *command, **embedded, host="0.0.0.0", client_token="c"
    )


def test_every_role_listens_on_loopback_alone(embedded, tmp_path):
    for role in "api", "bandit":
        with Service(tmp_path, "run", role, **embedded) as service:
            assert f"listening on http://127.0.0.1:{service.port}" in service.log
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.2", service.port))


def test_liveness_fails_when_the_loop_stops_coming_round(monkeypatch):
    loop = health.Health()
    with socket.create_server(("127.0.0.1", 0)) as listener, serving_probes(listener, loop):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/healthz"
        assert httpx.get(url, trust_env=False).status_code == 200
        monkeypatch.setattr(health, "STALLED_SECONDS", 0)
        assert httpx.get(url, trust_env=False).status_code == 503


def test_the_loop_runs_over_sasl_and_tls_and_no_secret_reaches_a_log(tmp_path):
    with (
        KafkaCluster(tmp_path / "kafka", secure=True) as kafka,
        RedisServer(tmp_path / "redis", secure=True) as redis,
    ):
        settings = {
            "kafka": kafka.bootstrap,
            "kafka_protocol": "SASL_SSL",
            "kafka_mechanism": "SCRAM-SHA-512",
            "kafka_username": kafka.username,
            "kafka_password": kafka.password,
            "kafka_ca_file": kafka.ca_file,
            "redis": redis.url,
            "redis_ca_file": redis.ca_file,
            "slots__feed__policy": "deers",
        }
        with Service(tmp_path, "up", **settings) as up:
            up.play(impression("a b"), click("a"))
            assert up.counts("feed") == {"a": (1, 0), "b": (0, 1)}
            assert eventually(lambda: up.recommend("feed")["known_user"])
            wrong_url = redis.url.replace(redis.password, "wrong-hush")
            said = [
                refusal("status", **settings | {"kafka_password": "wrong-hush"}),
                refusal("status", **settings | {"redis": wrong_url}),
                refusal("status", **settings | {"redis": "rediss://:wrong/hush@127.0.0.1"}),
                refusal("status", **settings | {"redis_ca_file": kafka.ca_file}),
            ]
            redis.kill()
            said.append(up.http.get("/v1/status").text)
    for cause, line in zip(
        ["credentials"] * 2 + ["URL", "certificate", "Redis"], said, strict=True
    ):
        assert cause in line
    for secret in "hush", kafka.password, redis.password:
        assert secret not in "".join([up.log, *said])


def test_an_evicting_redis_is_refused_at_start(kafka, tmp_path):
    with RedisServer(tmp_path, "--maxmemory-policy", "volatile-lru") as redis:
        assert "noeviction" in refusal("up", "--port", 0, kafka=kafka, redis=redis.url)


def test_two_deployments_share_servers_under_different_names(open_site, servers):
    one, other = open_site(**servers), open_site(**servers | {"name": unique_name()})
    one.play(impression("a"))
    other.play(impression("b"), click("a"))
    assert (one.counts("feed"), other.counts("feed")) == ({"a": (0, 1)}, {"b": (0, 1)})
    assert one.history("u") == {"clicked": [], "skipped": ["a"]}
