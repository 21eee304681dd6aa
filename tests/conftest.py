import logging
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from clickloop import clock
from clickloop.workers import loop
from tests.support.site import Site, unique_name

pytest_plugins = ["tests.servers.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
logging.getLogger("kafka").setLevel(logging.CRITICAL)


@pytest.fixture
def servers(kafka, redis):
    """The settings of a new deployment on the shared Kafka and Redis."""
    return {"kafka": kafka, "redis": redis, "name": unique_name(), "partitions": 3}


@pytest.fixture
def embedded(tmp_path):
    return {"data": str(tmp_path / "data"), "name": unique_name()}


@pytest.fixture(params=["embedded", "servers"])
def backends(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def open_site(monkeypatch):
    """Makes sites, whose workers do not wait between rounds."""
    monkeypatch.setattr(loop, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(loop, "TICK_SECONDS", 0)
    with ExitStack() as sites:
        yield lambda **given: sites.enter_context(closing(Site(**given)))


@pytest.fixture
def site(open_site, backends):
    return open_site(**backends)


@pytest.fixture
def pass_time(monkeypatch):
    """Moves this process's wall clock on, and with it the embedded log's append time."""

    def forward(span):
        earlier = clock.now
        monkeypatch.setattr(clock, "now", lambda: earlier() + span)

    return forward
