"""Servers shared by a whole test run. A test that harms a server starts its own instead."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.servers import KafkaCluster, RedisCluster, RedisServer
from tests.servers.containers import docker_answers, kafka_container, redis_container


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The bootstrap address of one Kafka broker."""
    if docker_answers():
        with kafka_container() as bootstrap:
            yield bootstrap
    else:
        with KafkaCluster(tmp_path_factory.mktemp("kafka")) as cluster:
            yield cluster.bootstrap


@pytest.fixture(scope="session")
def redis(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The URL of a Redis server."""
    if docker_answers():
        with redis_container() as url:
            yield url
    else:
        with RedisServer(tmp_path_factory.mktemp("redis")) as server:
            yield server.url


@pytest.fixture(scope="session")
def valkey(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The URL of a Valkey server."""
    with RedisServer(tmp_path_factory.mktemp("valkey"), binary="valkey-server") as server:
        yield server.url


@pytest.fixture(scope="session")
def redis_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The URL of one node in a Redis Cluster of three."""
    with RedisCluster(tmp_path_factory.mktemp("redis-cluster")) as cluster:
        yield cluster.url


@pytest.fixture(scope="session")
def datasets() -> Path:
    """The folder of public data sets, which are not part of the repository."""
    folder = os.environ.get("CLICKLOOP_DATASETS")
    if not folder:
        pytest.skip("needs public data: set CLICKLOOP_DATASETS to the folder that holds it")
    return Path(folder)
