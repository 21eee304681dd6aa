"""Run the API in this process, and the other roles as its children."""

import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from clickloop.cli.roles import Life
from clickloop.errors import BadInput
from clickloop.settings import Settings

logger = logging.getLogger(__name__)

REFUSED = 2  # the exit status of a role whose settings or stored data are wrong


def run_all(settings: Settings, flags: list[str], supervised: bool) -> None:
    roles = ["bandit", "deers", *(["trainer"] if settings.deers_slots else [])]
    life = Life(supervised, patient=False)
    with life.started("api", settings) as deployment, ThreadPoolExecutor(len(roles)) as threads:
        children = [threads.submit(_keep_running, role, flags, life.stop) for role in roles]
        try:
            life.serve(deployment)
        finally:
            life.stop.set()
    for child in children:
        child.result()


def _keep_running(role: str, flags: list[str], stop: threading.Event) -> None:
    command = [sys.executable, "-P", "-m", "clickloop", "run", role, "--supervised", *flags]
    while not stop.is_set():
        # The pipe closes when this block ends or this process dies, however it dies.
        with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
            while child.poll() is None and not stop.wait(0.2):
                pass
        if child.returncode == REFUSED:
            stop.set()
            raise BadInput(f"the {role} role cannot run, for the reason above")
        if not stop.wait(1):
            logger.error("the %s role ended with status %d; restarting it", role, child.returncode)
