"""Ports that stay free while their server is down."""

import random
import socket

LOOPBACK = "127.0.0.1"

# Below the ephemeral range, or any outgoing connection could take a killed server's port.
# Shuffled apart from the tests' seeds, so that two runs at once seldom meet.
_untried = random.SystemRandom().sample(range(20_000, 32_000), k=12_000)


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
