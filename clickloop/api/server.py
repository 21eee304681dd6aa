"""Run the API until told to stop."""

import gc
import socket
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import uvicorn

from clickloop.api.decision_log import FLUSH_SECONDS, DecisionLog
from clickloop.api.guard import Guard
from clickloop.api.http import App
from clickloop.api.routes import Routes
from clickloop.api.views import Views
from clickloop.health import Health
from clickloop.state.deployment import Deployment

DRAIN_SECONDS = 6


class Server:
    """Reads every slot once, so that it can answer from its first request. Raises `Unavailable`."""

    def __init__(self, deployment: Deployment, health: Health) -> None:
        if deployment.settings.deers_slots:
            import torch

            torch.set_num_threads(1)  # one request is too little work to share out
        self._views = Views(deployment, health)
        self._decisions = DecisionLog(deployment)
        routes = Routes(deployment, self._views, self._decisions, health)
        config = uvicorn.Config(
            App(routes.table(), Guard(deployment.settings)),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # longer than load balancers keep idle connections
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self, listener: socket.socket, stop: threading.Event) -> None:
        """Raises whatever ends a background task: an API that cannot refresh must not go on."""
        sys.setswitchinterval(0.001)  # the event loop waits this long for a background thread
        gc.freeze()  # full collections would otherwise walk all of torch's objects
        tasks = [*self._views.tasks(), (self._decisions.flush, FLUSH_SECONDS)]
        with ThreadPoolExecutor(len(tasks) + 1) as threads:
            serving = threads.submit(self._uvicorn.run, [listener])
            repeating = [threads.submit(_repeat, *task, stop) for task in tasks]
            wait([serving, *repeating], return_when=FIRST_COMPLETED)
            stop.set()
            self._uvicorn.should_exit = True
        self._decisions.flush()
        for future in serving, *repeating:
            future.result()


def _repeat(task: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    while not stop.wait(seconds):
        task()
