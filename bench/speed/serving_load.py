"""Load from wrk, and what it costs the server."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench.speed.harness import Bench, Disagreement, measured
from tests.servers.programs import require
from tests.support.processes import Service

SECONDS = 2
WAIT_MS = 100  # until every connection is accepted, which a busy server is slow to do
CONNECTIONS = 32
PACED_CONNECTIONS = 128


class Run(NamedTuple):
    rate: float  # requests a second
    cpu_rate: float  # requests a second of CPU, Redis's included
    median: float  # milliseconds
    p99: float


class Load:
    """POSTs the bodies in turn."""

    def __init__(self, bench: Bench, path: str, bodies: Sequence[object]) -> None:
        self._bench, self._path = bench, path
        self._file = bench.folder / "bodies.jsonl"
        self._file.write_text("\n".join(json.dumps(each, separators=",:") for each in bodies))

    def flat_out(self, server: Service, connections: int = CONNECTIONS) -> Run:
        return self._run(server, connections, pause=0)

    def paced(self, server: Service, rate: float) -> Run:
        return self._run(server, PACED_CONNECTIONS, pause=1_000 * PACED_CONNECTIONS / rate)

    def _run(self, server: Service, connections: int, pause: float) -> Run:
        script, seconds = Path(__file__).with_suffix(".lua"), self._bench.scaled(SECONDS)
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", script]
        arguments = map(str, (self._file, connections, WAIT_MS, pause))
        command = [require("wrk"), *options, server.url + self._path, *arguments]
        with measured(server.process.pid, self._bench.redis_pid) as cost:
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        requests, micros, median, p99, failed = map(float, output.splitlines()[-1].split())
        if failed or not requests:
            raise Disagreement(f"{failed:.0f} of {requests:.0f} requests failed:\n{server.log}")
        server.probe("/readyz")  # it may still be at work on requests that wrk has left
        rate = requests / (micros / 1e6 - WAIT_MS / 1e3)
        return Run(rate, requests / cost.all_cpu, median / 1e3, p99 / 1e3)
