"""Ports that stay free while their server is down."""

import os
import random
import socket

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, or any outgoing connection could take a killed server's port.
# Shuffled apart from the tests' seeds, so that two runs at once seldom meet. The processes of one
# run never do: each has ports of its own.
_process = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_ours = range(20_000 + _process, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_untried = random.SystemRandom().sample(_ours, k=len(_ours))


def free_port() -> int:
    """Return a port that nobody listens on and that this process has not been given before."""
    while True:
        port = _untried.pop()
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port
