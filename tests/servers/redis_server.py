"""One Redis or Valkey process."""

import secrets
import signal
from pathlib import Path

import redis

from tests.servers.certificates import make_certificates
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.process import ServerProcess
from tests.servers.programs import require
from tests.servers.server import Server

READY_LINE = "Ready to accept connections"


class RedisServer(Server):
    """A server that snapshots only when told to SAVE.

    `options` are command-line arguments, such as `"--maxmemory", "8mb"`.
    With `secure` it speaks only TLS and asks for a password.
    """

    def __init__(
        self,
        folder: Path,
        *options: str,
        binary: str = "redis-server",
        secure: bool = False,
        port: int | None = None,
    ) -> None:
        program = require(binary)
        self.folder = folder.resolve()
        self.port = port or free_port()
        self.url = f"redis://{LOOPBACK}:{self.port}"
        self.password: str | None = None
        self.ca_file: Path | None = None
        access = self._secure() if secure else ["--port", str(self.port)]
        command = [program, "--bind", LOOPBACK, "--save", "", *access, *options]
        self._process = ServerProcess(self.folder, command, READY_LINE)

    @property
    def running(self) -> bool:
        return self._process.running

    def client(self) -> redis.Redis:
        tls = {"ssl_ca_certs": str(self.ca_file)} if self.ca_file else {}
        return redis.Redis.from_url(self.url, **tls)

    def start(self) -> None:
        """Start on the same port as before, and wait until any snapshot is loaded."""
        self._process.launch()
        self._process.wait_until_ready()

    def kill(self) -> None:
        """SIGKILL: whatever was written since the last SAVE is lost."""
        self._process.kill()

    def freeze(self) -> None:
        """Keep connections open, but answer nothing until thawed."""
        self._process.send(signal.SIGSTOP)

    def thaw(self) -> None:
        self._process.send(signal.SIGCONT)

    def stop(self) -> None:
        self.kill()

    def _first_start(self) -> None:
        self.start()

    def _secure(self) -> list[str]:
        """Make the credentials, and return the options that demand them."""
        certificates = make_certificates(self.folder / "tls")
        self.ca_file = certificates.ca_file
        self.password = secrets.token_hex(12)
        self.url = f"rediss://:{self.password}@{LOOPBACK}:{self.port}"
        return [
            *("--port", "0"),
            *("--tls-port", str(self.port)),
            *("--tls-cert-file", str(certificates.server_file)),
            *("--tls-key-file", str(certificates.server_file)),
            *("--tls-auth-clients", "no"),
            *("--requirepass", self.password),
        ]
