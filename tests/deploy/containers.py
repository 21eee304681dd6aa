"""Containers as processes: their commands, variables and files, at other addresses and paths."""

import os
import re
import signal
import subprocess
from collections import defaultdict

from tests.servers import free_port
from tests.servers.ports import LOOPBACK
from tests.servers.process import ServerProcess
from tests.servers.waiting import wait_until

_OWN_NAMES = "0.0.0.0", LOOPBACK, "localhost"
_BARE_PORTS = "6379", "8080"  # where a port is an argument or a variable by itself


class Network:
    """Gives each port of each host a port on loopback."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = defaultdict(free_port)  # by host and port
        self.containers = {}

    def address(self, host, port):
        return f"{LOOPBACK}:{self.ports[host, int(port)]}"

    def close(self):
        for container in self.containers.values():
            container.kill()


class Container:
    """`mounts` maps each path to a file's text, or to None for an empty folder."""

    def __init__(self, network, host, command, environment, mounts, programs):
        network.containers[host] = self
        self.host = host
        self.root = network.folder / host
        self._network = network
        self._mounts = {"/tmp": None} | mounts
        for path, text in self._mounts.items():
            place = self.root / path.lstrip("/")
            (place if text is None else place.parent).mkdir(parents=True, exist_ok=True)
            if text is not None:
                place.write_text(self.swap(text))
        variables = {name: self.swap(value) for name, value in environment.items()}
        variables |= {"PATH": f"{programs}:{os.environ['PATH']}", "TMPDIR": self.swap("/tmp")}
        self._prefix = ["env", "-i", *(f"{name}={value}" for name, value in variables.items())]
        self._process = ServerProcess(self.root, self._inside(command), ready_line="")

    @property
    def log(self):
        return (self.root / "server.log").read_text()

    @property
    def running(self):
        return self._process.running

    def url(self, port=8080):
        return f"http://{self._network.address(self.host, port)}"

    def swap(self, text):
        """Text as it would be in the container, for use outside it."""
        if text in _BARE_PORTS:
            return str(self._network.ports[self.host, int(text)])
        paths = "|".join(map(re.escape, self._mounts))
        text = re.sub(rf"(?<![\w/.-])({paths})(?![\w-])", rf"{self.root}\1", text)
        text = re.sub(r"(?<![\w.])([a-z][\w-]*|[\d.]{7,})([:/])(\d{4,5})\b", self._address, text)
        return text.replace("0.0.0.0", LOOPBACK)

    def start(self):
        self._process.launch()
        return self

    def execute(self, *command):
        return subprocess.run(self._inside(command), cwd=self.root, capture_output=True, text=True)

    def wait_for(self, probe):
        def passes():
            assert self.running, self.log
            return probe()

        wait_until(passes, f"the probe of {self.host}")

    def stop(self):
        self._process.send(signal.SIGTERM)
        wait_until(lambda: not self.running, f"{self.host} to stop")

    def kill(self):
        self._process.kill()

    def _inside(self, command):
        return [*self._prefix, *map(self.swap, command)]

    def _address(self, match):
        host, separator, port = match.groups()
        address = self._network.address(self.host if host in _OWN_NAMES else host, port)
        return address.replace(":", separator)
