"""`/metrics`, `/healthz` and `/readyz` for a role that has no other HTTP server."""

import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from clickloop import metrics
from clickloop.health import Health


@contextmanager
def serving_probes(listener: socket.socket, health: Health) -> Iterator[None]:
    """Answer on a thread for as long as the block lasts. The listener stays open."""

    class Probe(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):  # a prober that has given up waiting
                super().handle()

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    self._send(200, metrics.exposition(), CONTENT_TYPE_PLAIN_0_0_4)
                case "/healthz":
                    self._verdict(None if health.alive else "the loop has stalled")
                case "/readyz":
                    self._verdict(health.trouble)
                case _:
                    self._verdict(health.trouble or "no such path", 503 if health.trouble else 404)

        def do_POST(self) -> None:
            self.do_GET()

        def log_message(self, *_: object, **__: object) -> None:
            """Probes come every few seconds."""

        def _verdict(self, trouble: str | None, status: int = 503) -> None:
            body = {"error": trouble} if trouble else {"status": "ok"}
            self._send(status if trouble else 200, json.dumps(body).encode(), "application/json")

        def _send(self, status: int, body: bytes, content_type: str) -> None:
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("", 0), Probe, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
