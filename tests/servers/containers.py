"""Kafka and Redis in containers, for machines with a Docker engine."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache

import docker
from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from tests.servers import kafka_settings, redis_server
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.waiting import PATIENCE_SECONDS

KAFKA_IMAGE = "apache/kafka:4.3.1"
REDIS_IMAGE = "redis:7.4-alpine"


@cache
def docker_answers() -> bool:
    """A `docker` on PATH may be only the client, so ask the engine."""
    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def kafka_container() -> Iterator[str]:
    """Yield the bootstrap address of one broker."""
    port = free_port()  # chosen first, because the broker must advertise it
    internal, controller = "localhost:9093", "localhost:9094"
    settings = kafka_settings.cluster_settings(brokers=1) | {
        "node.id": 0,
        "controller.quorum.voters": f"0@{controller}",
        "listeners": f"CLIENT://:9092,INTERNAL://{internal},CONTROLLER://{controller}",
        "advertised.listeners": f"CLIENT://{LOOPBACK}:{port},INTERNAL://{internal}",
    }
    container = _container(KAFKA_IMAGE, 9092, port, kafka_settings.READY_LINE)
    for key, value in settings.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", str(value))
    with container:
        yield f"{LOOPBACK}:{port}"


@contextmanager
def redis_container() -> Iterator[str]:
    """Yield the URL of one server."""
    port = free_port()
    container = _container(REDIS_IMAGE, 6379, port, redis_server.READY_LINE)
    with container.with_command(["redis-server", "--save", ""]):
        yield f"redis://{LOOPBACK}:{port}"


def _container(image: str, inner_port: int, port: int, ready_line: str) -> DockerContainer:
    container = DockerContainer(image)
    # with_bind_ports takes no address, and would publish on every interface.
    container.ports[f"{inner_port}/tcp"] = (LOOPBACK, port)
    ready = LogMessageWaitStrategy(ready_line).with_startup_timeout(PATIENCE_SECONDS)
    return container.waiting_for(ready)
