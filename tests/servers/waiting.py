"""Waiting for a server to reach a state."""

import time
from collections.abc import Callable

PATIENCE_SECONDS = 120  # three JVMs on two busy cores


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(0.02)
