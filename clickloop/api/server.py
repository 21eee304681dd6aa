"""Run the API until told to stop."""

import asyncio
import gc
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import uvloop
from threadpoolctl import threadpool_limits

from clickloop.api.connection import Connection
from clickloop.api.decision_log import FLUSH_SECONDS, DecisionLog
from clickloop.api.guard import Guard
from clickloop.api.http import App
from clickloop.api.recent_histories import RecentHistories
from clickloop.api.recommender import Recommender
from clickloop.api.routes import Routes
from clickloop.api.views import Views
from clickloop.health import Health
from clickloop.state.deployment import Deployment
from clickloop.state.histories import read_lexicons

DRAIN_SECONDS = 6
IDLE_SECONDS = 75  # longer than load balancers keep idle connections
_TICK_SECONDS = 0.1
_SWEEP_SECONDS = 5


class Server:
    """Reads every slot once, so that it can answer from its first request. Raises `Unavailable`."""

    def __init__(self, deployment: Deployment, health: Health) -> None:
        threadpool_limits(1, "blas")  # one request is too little work to share out
        self._views = Views(deployment, health)
        for slot in deployment.settings.deers_slots:
            read_lexicons(deployment, slot)
        self._decisions = DecisionLog(deployment)
        self._histories = RecentHistories(deployment, self._views.store_pulse)
        recommender = Recommender(deployment, self._views, self._histories)
        routes = Routes(deployment, self._views, recommender, self._decisions, health)
        self._app = App(routes.table(), Guard(deployment.settings))

    def run(self, listener: socket.socket, stop: threading.Event) -> None:
        """Raises whatever ends a background task: an API that cannot refresh must not go on."""
        # The event loop may wait this long for a busy thread, at each of NumPy's larger steps.
        sys.setswitchinterval(0.0002)
        gc.freeze()  # full collections would otherwise walk every module's objects
        tasks = [*self._views.tasks(), (self._decisions.flush, FLUSH_SECONDS)]
        with ThreadPoolExecutor(len(tasks) + 1) as threads:
            serving = threads.submit(uvloop.run, self._serve(listener, stop))
            repeating = [threads.submit(_repeat, *task, stop) for task in tasks]
            wait([serving, *repeating], return_when=FIRST_COMPLETED)
            stop.set()
        self._decisions.flush()
        for future in serving, *repeating:
            future.result()

    async def _serve(self, listener: socket.socket, stop: threading.Event) -> None:
        connections: set[Connection] = set()
        await self._histories.connect()
        server = await asyncio.get_running_loop().create_server(
            lambda: Connection(self._app, connections), sock=listener, backlog=2_048
        )
        sweeping = asyncio.create_task(self._sweep(connections))
        while not stop.is_set():
            await asyncio.sleep(_TICK_SECONDS)
        sweeping.cancel()
        server.close()
        deadline = time.monotonic() + DRAIN_SECONDS
        while connections and time.monotonic() < deadline:
            for each in list(connections):
                each.end()
            await asyncio.sleep(_TICK_SECONDS)
        for each in list(connections):
            each.abort()

    async def _sweep(self, connections: set[Connection]) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            idle_since = time.monotonic() - IDLE_SECONDS
            for each in list(connections):
                if each.active_at < idle_since and not each.is_busy:
                    each.abort()
            await self._histories.connect()


def _repeat(task: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.wait(seconds):
        task()
