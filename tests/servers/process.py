"""A server's process, which can be killed and launched again but never outlives the tests."""

import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.servers.waiting import wait_until

_DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []

# To Linux the parent is the spawning thread, so spawn from one that lasts as long as we do.
_spawner = ThreadPoolExecutor(max_workers=1, thread_name_prefix="server-parent")


class ServerProcess:
    """Runs `command` in `folder`, with the output of every launch appended to server.log."""

    def __init__(self, folder: Path, command: list[str], ready_line: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder / "server.log"
        self._command = command
        self._ready_line = ready_line
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def launch(self) -> None:
        """Start the process unless it is running. Does not wait for it."""
        if self.running:
            return
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self._child = _spawner.submit(
                subprocess.Popen,
                [*_DIE_WITH_PARENT, *self._command],
                cwd=self._log.parent,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            ).result()

    def wait_until_ready(self) -> None:
        """Go by the log, because whatever answers on the port might be another server."""
        wait_until(self._is_ready, f"{self._ready_line!r} in {self._log}")

    def send(self, signal_number: signal.Signals) -> None:
        if self._child is not None:
            self._child.send_signal(signal_number)

    def kill(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.wait()

    def _is_ready(self) -> bool:
        running = self.running  # asked first, so that a dead server's output is complete
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            output = log.read().decode(errors="replace")
        if not running:
            raise RuntimeError(f"the server exited; {self._log} ends with:\n{output[-3000:]}")
        return self._ready_line in output
