"""Call a clickloop API."""

import select
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from clickloop.decisions import Decision
from clickloop.errors import BadInput, Unavailable
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.settings import Settings
from clickloop.state.edits import ItemEdit
from clickloop.state.replays import ReplayProgress

TIMEOUT_SECONDS = 60
_CONNECTIONS = {"http": HTTPConnection, "https": HTTPSConnection}


class ApiClient:
    """May be shared between threads. Uses the strongest token in the settings."""

    def __init__(self, url: str, settings: Settings) -> None:
        try:
            parsed = urlsplit(url if "://" in url else f"http://{url}")
            self.address = parsed.netloc.rpartition("@")[2]
            self._connect: Callable[[], HTTPConnection] = partial(
                _CONNECTIONS[parsed.scheme], self.address, timeout=TIMEOUT_SECONDS
            )
            self._idle: list[HTTPConnection] = [self._connect()]
            if not parsed.hostname or parsed.port == 0:
                raise ValueError
        except (ValueError, KeyError, HTTPException):
            raise BadInput("--url takes an address such as http://127.0.0.1:8080") from None
        self._prefix = quote(parsed.path.rstrip("/"), safe="/%")
        self._headers = {"content-type": "application/json"}
        if token := settings.admin_token or settings.client_token:
            self._headers["authorization"] = f"Bearer {token}"

    def recommend(self, slot: str, users: Sequence[str]) -> list[Decision]:
        """One for each, all asked at once."""
        bodies = [msgspec.json.encode({"slot": slot, "user": user}) for user in users]
        answers = self._call_each("POST", "/v1/recommend", bodies)
        return [msgspec.json.decode(answer, type=Decision) for answer in answers]

    def publish(self, events: Iterable[tuple[str, bytes]]) -> None:
        body = b"[%b]" % b",".join(event for _, event in events)
        if rejected := msgspec.json.decode(self._call("POST", "/v1/events", body))["rejected"]:
            raise BadInput(f"the API rejected {len(rejected)} events: {rejected[0]['reason']}")

    def edit_items(self, slot: str, edits: Sequence[ItemEdit], add: bool = True) -> None:
        path = "/v1/items" if slot == EVERY_SLOT else f"/v1/slots/{quote(slot, safe='')}/items"
        self._call("PUT", f"{path}?add={str(add).lower()}", msgspec.json.encode(edits))

    def replay_progress(self, name: str) -> ReplayProgress:
        answer = self._call("GET", f"/v1/replays/{name}", None)
        return msgspec.json.decode(answer, type=ReplayProgress)

    def status(self) -> Any:
        return msgspec.json.decode(self._call("GET", "/v1/status", None))

    def _call(self, method: str, path: str, body: bytes | None) -> bytes:
        return self._call_each(method, path, [body])[0]

    def _call_each(self, method: str, path: str, bodies: Sequence[bytes | None]) -> list[bytes]:
        """Sends them all, each on a connection of its own, before it reads any answer."""
        connections = [self._take() for _ in bodies]
        try:
            for connection, body in zip(connections, bodies, strict=True):
                if connection.sock is None:
                    connection.connect()
                with suppress(BrokenPipeError, ConnectionResetError):  # a refusal may come early
                    connection.request(method, self._prefix + path, body, self._headers)
            responses = [connection.getresponse() for connection in connections]
            answers = [response.read() for response in responses]
        except (OSError, HTTPException, ValueError):
            for connection in connections:
                connection.close()
            raise Unavailable(f"no API answers at {self.address}; is `clickloop up` on?") from None
        self._idle += connections
        for response, answer in zip(responses, answers, strict=True):
            if response.status >= 300:
                said = " ".join(answer[:300].decode(errors="replace").split())
                kind = Unavailable if response.status >= 500 else BadInput
                raise kind(f"the API at {self.address} answered {response.status}: {said}")
        return answers

    def _take(self) -> HTTPConnection:
        try:
            connection = self._idle.pop()
        except IndexError:
            return self._connect()
        if connection.sock:
            hangup = select.poll()
            hangup.register(connection.sock, select.POLLIN)
            if hangup.poll(0):  # the server has closed it meanwhile
                connection.close()
        return connection
