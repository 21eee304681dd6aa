"""The test servers' own faults, where they would let other tests pass for the wrong reason."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import ConnectionError, Redis

from tests.servers import Proxy, RedisServer


@pytest.mark.parametrize("increments", [1, 20_000])
def test_a_reply_is_dropped_only_after_the_whole_request_has_applied(tmp_path, increments):
    with (
        RedisServer(tmp_path) as server,
        Proxy(server.port) as proxy,
        Redis.from_url(proxy.url) as client,
    ):
        dropped = proxy.drop_next_reply(containing=b"clicks")
        assert client.incr("orders") == 1
        assert not dropped.is_set()

        transaction = client.pipeline()
        for _ in range(increments):
            transaction.incr("clicks")
        with pytest.raises(ConnectionError):
            transaction.execute()

        assert dropped.is_set()
        assert int(client.get("clicks")) == increments


def test_a_server_outlives_the_thread_that_restarted_it(tmp_path):
    with RedisServer(tmp_path) as server:
        server.kill()
        with ThreadPoolExecutor() as thread:
            thread.submit(server.start).result()
        assert server.client().ping()


@pytest.mark.parametrize(
    ("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)]
)
def test_a_missing_server_fails_in_ci_and_skips_elsewhere(tmp_path, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setenv("PATH", str(tmp_path))
    # Both are caught, because a skip that escaped would not fail this test.
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        RedisServer(tmp_path)
    assert raised.type is outcome
    assert "apt install redis-server" in str(raised.value)
