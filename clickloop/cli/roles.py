"""The life of one role's process: listen, connect, work, drain."""

import errno
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

from clickloop.api.guard import Guard
from clickloop.errors import BadInput, Unavailable
from clickloop.health import Health
from clickloop.probes import serving_probes
from clickloop.settings import Settings
from clickloop.state.checkpoint import read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.layout import ingest_worker
from clickloop.workers.bandit import BanditRole
from clickloop.workers.deers import DeersRole
from clickloop.workers.loop import Loop

logger = logging.getLogger(__name__)

PORTS = {"api": 8080, "bandit": 8081, "deers": 8082, "trainer": 8083, "ingest": 8084}
DRAIN_SECONDS = 7
_Made = TypeVar("_Made")


def run_role(role: str, settings: Settings, supervised: bool, topic: str, format_name: str) -> None:
    """A supervised role has no port, and stops when its standard input closes."""
    if role == "api":
        Guard(settings)
    stop, health = stop_event(supervised), Health()
    with ExitStack() as resources, ExitStack() as probes:
        if not supervised:
            listener = resources.enter_context(listen(role, settings))
            probes.enter_context(serving_probes(listener, health))
        deployment = resources.enter_context(_patiently(lambda: Deployment(settings), health, stop))
        if role not in ("trainer", "ingest"):
            _patiently(deployment.record_rules, health, stop)

        if role == "api":
            from clickloop.api.server import Server

            server = _patiently(lambda: Server(deployment, health), health, stop)
            probes.close()
            server.run(listener, stop)
        elif role == "trainer":
            from clickloop.workers.trainer import Trainer

            Trainer(deployment, health).run(stop)
        elif role == "ingest":
            from clickloop.workers.ingest import Ingest

            load = Ingest(deployment, topic, format_name).load
            Loop(deployment, ingest_worker(topic), topic, load, health).run(stop)
        elif role == "bandit":
            Loop.over_events(deployment, BanditRole(deployment), health).run(stop)
        elif _patiently(lambda: _has_deers_work(deployment), health, stop):
            Loop.over_events(deployment, DeersRole(deployment), health).run(stop)
        else:
            _idle(health, stop)


def stop_event(supervised: bool) -> threading.Event:
    """An event that SIGTERM and SIGINT set. A call stuck on a dead server cannot delay the exit."""
    stop = threading.Event()

    def end_after_draining() -> None:
        stop.wait()
        time.sleep(DRAIN_SECONDS)
        os._exit(0)  # as safe as a crash, which every role is built for

    for number in signal.SIGTERM, signal.SIGINT:
        # On another thread: the handler may have interrupted a holder of the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    threading.Thread(target=end_after_draining, daemon=True).start()
    if supervised:
        threading.Thread(target=_stop_when_orphaned, args=(stop,), daemon=True).start()
    return stop


def listen(role: str, settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    port = PORTS[role] if settings.port is None else settings.port
    try:
        listener = socket.create_server((settings.host, port), family=family, backlog=2_048)
    except OSError as error:
        if error.errno != errno.EADDRINUSE or role == "api" or settings.port is not None:
            raise BadInput(f"cannot listen on {settings.host}:{port}: {error.strerror}") from None
        listener = socket.create_server((settings.host, 0), family=family)  # a second worker
    logger.info("listening on http://%s:%d", settings.host, listener.getsockname()[1])
    return listener


def _patiently(make: Callable[[], _Made], health: Health, stop: threading.Event) -> _Made:
    """Containers start in any order, so a role waits for its servers."""
    while not stop.is_set():
        try:
            return make()
        except Unavailable as error:
            health.beat()
            health.report(str(error))
            stop.wait(1)
    raise SystemExit


def _has_deers_work(deployment: Deployment) -> bool:
    """Histories of a slot that is no longer configured must still expire, and be erased."""
    stored = read_checkpoints(deployment.store, "deers", deployment.control.homes)
    return bool(deployment.settings.deers_slots) or any(stored)


def _idle(health: Health, stop: threading.Event) -> None:
    """Leave the topic unread, so that the first DEERS slot will learn from all of it."""
    health.report(None)
    while not stop.wait(1):
        health.beat()


def _stop_when_orphaned(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
