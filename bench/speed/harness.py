"""What every part of the benchmark shares: servers, clocks and tables."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import psutil

from tests.servers import KafkaCluster, RedisServer
from tests.support.site import unique_name


class Disagreement(Exception):
    """clickloop and a peer did not arrive at the same result, so their times say nothing."""


class Bench:
    """The servers start when they are first used."""

    def __init__(self, folder: Path, scale: float, running: ExitStack) -> None:
        self.folder = folder
        self.scale = scale
        self._running = running

    @cached_property
    def kafka(self) -> KafkaCluster:
        return self._running.enter_context(KafkaCluster(self.folder / "kafka"))

    @cached_property
    def redis(self) -> RedisServer:
        return self._running.enter_context(RedisServer(self.folder / "redis"))

    @cached_property
    def redis_pid(self) -> int:
        return self.redis.client().info("server")["process_id"]

    def scaled(self, size: float) -> int:
        return max(round(size * self.scale), 1)

    def new_deployment(self) -> dict[str, str]:
        """Its settings. Redis is emptied first."""
        self.redis.client().flushall()
        return {"kafka": self.kafka.bootstrap, "redis": self.redis.url, "name": unique_name()}


@contextmanager
def open_bench(scale: float) -> Iterator[Bench]:
    with ExitStack() as running:
        folder = running.enter_context(tempfile.TemporaryDirectory(prefix="clickloop-bench-"))
        yield Bench(Path(folder), scale, running)


@dataclass
class Cost:
    """Seconds."""

    wall: float = 0.0
    cpu: float = 0.0  # of the process and its children
    redis: float = 0.0  # of Redis's CPU

    @property
    def all_cpu(self) -> float:
        return self.cpu + self.redis


@contextmanager
def measured(pid: int, redis_pid: int | None = None) -> Iterator[Cost]:
    """What the block costs a running process. The fields are filled in when it ends."""
    cost = Cost()
    wall, cpu, redis = time.perf_counter(), cpu_seconds(pid), cpu_seconds(redis_pid)
    yield cost
    cost.wall = time.perf_counter() - wall
    cost.cpu, cost.redis = cpu_seconds(pid) - cpu, cpu_seconds(redis_pid) - redis


def cpu_seconds(pid: int | None) -> float:
    if pid is None:
        return 0.0
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
