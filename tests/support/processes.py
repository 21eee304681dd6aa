"""clickloop as users run it: in processes of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from tests.servers import free_port
from tests.support.site import eventually

CLICKLOOP = [str(Path(sys.executable).with_name("clickloop"))]
FEED = '[slots.feed]\npolicy = "deers"\nretrain_every = "1s"\n'


def environment(**settings):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("CLICKLOOP_")}
    return clean | {f"CLICKLOOP_{name.upper()}": str(value) for name, value in settings.items()}


def clickloop(*arguments, check=True, cwd=None, **settings):
    """Run a command to its end."""
    done = subprocess.run(
        [*CLICKLOOP, *map(str, arguments)],
        env=environment(**settings),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def refusal(*arguments, **settings):
    """The one line with which a command fails."""
    done = clickloop(*arguments, check=False, **settings)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


class Service:
    """`clickloop up` or `clickloop run ROLE`, on a port of its own. Its log is in `folder`."""

    def __init__(self, folder, *arguments, command=CLICKLOOP, **settings):
        self.port = free_port()
        self.settings = settings
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.process = None
        self._command = [*command, *arguments, "--port", str(self.port)]
        self._log = Path(folder, f"{arguments[-1]}-{self.port}.log")

    def __enter__(self):
        return self.start().wait_ready()

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self, **variables):
        with self._log.open("a") as log:
            env = environment(**self.settings) | variables
            self.process = subprocess.Popen(self._command, env=env, stdout=log, stderr=log)
        return self

    def probe(self, path):
        try:
            return self.http.get(path).status_code
        except httpx.TransportError:
            return None

    def wait_ready(self):
        def is_ready():
            assert self.running, self.log
            return self.probe("/readyz") == 200

        eventually(is_ready, seconds=90)
        return self

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()

    def terminate(self):
        """The exit status. It must come within the ten seconds that operators are promised."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        return self.process.wait(timeout=10)

    def close(self):
        try:
            if self.running:
                self.terminate()
        finally:
            self.kill()
            self.http.close()
        assert self.process is None or "Traceback" not in self.log, self.log

    def get(self, path, **options):
        return self.http.get(path, **options).raise_for_status().json()

    def recommend(self, slot, user="u", **ask):
        body = {"slot": slot, "user": user} | ask
        return self.http.post("/v1/recommend", json=body).raise_for_status().json()

    def settle(self):
        eventually(lambda: self.http.get("/v1/status").json().get("lag") == 0, seconds=180)

    def play(self, *events):
        receipt = self.http.post("/v1/events", json=events)
        assert (receipt.status_code, receipt.json()["rejected"]) == (202, [])
        self.settle()

    def counts(self, slot):
        items = self.get(f"/v1/slots/{slot}", params={"limit": 10**6})["items"]
        return {each["item"]: (each["successes"], each["failures"]) for each in items}

    def metrics(self):
        """Each sample's value, by its name and labels as Prometheus writes them."""
        lines = self.http.get("/metrics").raise_for_status().text.splitlines()
        samples = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}
