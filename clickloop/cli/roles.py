"""The life of one role's process: listen, connect, work, drain."""

import errno
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TypeVar, get_args

from clickloop.errors import BadInput, Unavailable
from clickloop.health import Health
from clickloop.probes import serving_probes
from clickloop.settings import Settings
from clickloop.state.checkpoint import read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.layout import Worker, ingest_worker
from clickloop.workers.loop import Loop

logger = logging.getLogger(__name__)

PORTS = {"api": 8080, "bandit": 8081, "deers": 8082, "trainer": 8083, "ingest": 8084}
DRAIN_SECONDS = 7
_Made = TypeVar("_Made")


class Life:
    """A supervised process stops when its standard input closes. A patient one waits for its
    servers, as containers start in any order, and says why on its port."""

    def __init__(self, supervised: bool, patient: bool) -> None:
        self.stop, self.health = _stop_event(supervised), Health()
        self._supervised, self._patient = supervised, patient
        self._probes = ExitStack()

    @contextmanager
    def started(self, role: str, settings: Settings) -> Iterator[Deployment]:
        if role == "api":
            from clickloop.api.guard import Guard

            Guard(settings)  # to refuse wrong tokens before anything listens
        with ExitStack() as resources, self._probes:
            # The workers of `up` have no port, and its API takes one only once it can start.
            if self._patient and (role == "api" or not self._supervised):
                self._listener = resources.enter_context(_listen(role, settings))
                self._probes.enter_context(serving_probes(self._listener, self.health))
            connect = partial(Deployment, settings, with_items=role not in get_args(Worker))
            deployment = resources.enter_context(self.once_available(connect))
            if not self._patient:
                self._listener = resources.enter_context(_listen(role, settings))
            if role not in ("trainer", "ingest"):
                self.once_available(deployment.record_rules)
            yield deployment

    def serve(self, deployment: Deployment) -> None:
        from clickloop.api.server import Server

        server = self.once_available(lambda: Server(deployment, self.health))
        self._probes.close()
        server.run(self._listener, self.stop)

    def idle(self) -> None:
        self.health.report(None)
        while not self.stop.wait(1):
            self.health.beat()

    def once_available(self, make: Callable[[], _Made]) -> _Made:
        while not self.stop.is_set():
            try:
                return make()
            except Unavailable as error:
                if not self._patient:
                    raise
                self.health.beat()
                self.health.report(str(error))
                self.stop.wait(1)
        raise SystemExit


def run_role(role: str, settings: Settings, supervised: bool, topic: str, format_name: str) -> None:
    """Each role imports only what it runs."""
    life = Life(supervised, patient=True)
    health, stop = life.health, life.stop
    with life.started(role, settings) as deployment:
        if role == "api":
            life.serve(deployment)
        elif role == "trainer":
            from clickloop.workers.trainer import Trainer

            Trainer(deployment, health).run(stop)
        elif role == "ingest":
            from clickloop.workers.ingest import Ingest

            load = Ingest(deployment, topic, format_name).load
            Loop(deployment, ingest_worker(topic), topic, load, health).run(stop)
        elif role == "bandit":
            from clickloop.workers.bandit import BanditRole

            Loop.over_events(deployment, BanditRole(deployment), health).run(stop)
        elif life.once_available(lambda: _has_deers_work(deployment)):
            from clickloop.workers.deers import DeersRole

            Loop.over_events(deployment, DeersRole(deployment), health).run(stop)
        else:
            life.idle()  # with the topic unread, the first DEERS slot will learn from all of it


def _stop_event(supervised: bool) -> threading.Event:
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


def _listen(role: str, settings: Settings) -> socket.socket:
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


def _has_deers_work(deployment: Deployment) -> bool:
    """Histories of a slot that is no longer configured must still expire, and be erased."""
    stored = read_checkpoints(deployment.store, "deers", deployment.control.homes)
    return bool(deployment.settings.deers_slots) or any(stored)


def _stop_when_orphaned(stop: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stop.set()
