"""A small ASGI application over a table of routes.

A framework would cost several times the work of choosing an ad, and would split a user id at an
encoded slash.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote_to_bytes

import msgspec

from clickloop import limits, metrics
from clickloop.api.guard import Access, Guard, Refused
from clickloop.api.schemas import Problem
from clickloop.errors import BadInput, Unavailable
from clickloop.events import UNDECODABLE

logger = logging.getLogger(__name__)

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
_Decoded = TypeVar("_Decoded")


class Request(NamedTuple):
    path: dict[str, str]  # the route's parameters
    query_string: bytes
    body: bytes

    def json(self, decode: Callable[[bytes], _Decoded]) -> _Decoded:
        try:
            return decode(self.body.removeprefix(b"\xef\xbb\xbf"))
        except UNDECODABLE as error:
            raise BadInput(str(error)[:300]) from None

    def query(self, kind: type[_Decoded]) -> _Decoded:
        try:
            values = dict(parse_qsl(self.query_string.decode()))
            return msgspec.convert(values, kind, strict=False)
        except UNDECODABLE as error:
            raise BadInput(f"in the query: {error}") from None


class Response(NamedTuple):
    body: bytes
    status: int = 200
    content_type: bytes = b"application/json"


def json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status)


class Route(NamedTuple):
    method: str
    path: str  # with {parameters}
    access: Access
    handle: Callable[[Request], Awaitable[Response]]
    # For the OpenAPI document, like the handler's docstring.
    answer: object = None
    body: object = None
    query: type | None = None
    status: int = 200


class App:
    def __init__(self, routes: Sequence[Route], guard: Guard) -> None:
        self._routes = routes
        self._fixed = {(route.method, route.path): route for route in routes}
        self._guard = guard

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        started, label = time.perf_counter(), "other"
        try:
            route, parameters = self._find(scope["method"], scope["raw_path"])
            label, headers = route.path, dict(scope["headers"])
            self._guard.check(route.access, headers)
            body = await _read_body(headers, receive)
            response = await route.handle(Request(parameters, scope["query_string"], body))
        except Refused as refusal:
            response = json(Problem(str(refusal)), refusal.status)
        except BadInput as error:
            response = json(Problem(str(error)), 400)
        except Unavailable as error:
            response = json(Problem(str(error)), 503)
        except Exception:
            logger.exception("%s failed", label)
            response = json(Problem("an internal error, which is in the API's log"), 500)

        headers_out = [
            (b"content-type", response.content_type),
            (b"content-length", b"%d" % len(response.body)),
        ]
        await send(
            {"type": "http.response.start", "status": response.status, "headers": headers_out}
        )
        await send({"type": "http.response.body", "body": response.body})
        _timer(label, response.status)(time.perf_counter() - started)

    def _find(self, method: str, raw_path: bytes) -> tuple[Route, dict[str, str]]:
        path = raw_path.decode("latin-1")
        method = "GET" if method == "HEAD" else method
        if "{" not in path and (route := self._fixed.get((method, path))):
            return route, {}
        matches = [(route, _parameters(route.path, raw_path)) for route in self._routes]
        allowed = {route.method: (route, found) for route, found in matches if found is not None}
        if method in allowed:
            return allowed[method]
        if allowed:
            raise Refused(405, f"this path takes {' or '.join(allowed)}")
        raise Refused(404, "no such path; /openapi.json lists them")


@cache
def _timer(route: str, status: int) -> Callable[[float], None]:
    return metrics.REQUEST_SECONDS.labels(route, status).observe


def _parameters(pattern: str, raw_path: bytes) -> dict[str, str] | None:
    wanted, given = pattern.split("/"), raw_path.split(b"/")
    if len(wanted) != len(given):
        return None
    found = {}
    for part, segment in zip(wanted, given, strict=True):
        if part.startswith("{") and segment:
            found[part[1:-1]] = unquote_to_bytes(segment)
        elif part.encode() != segment:
            return None
    return {name: _identifier(name, value) for name, value in found.items()}


def _identifier(name: str, value: bytes) -> str:
    try:
        text = value.decode()
    except UnicodeDecodeError:
        raise BadInput(f"the {name} in the path is not UTF-8") from None
    if len(text) > limits.ID_LENGTH:
        raise BadInput(f"the {name} in the path is longer than {limits.ID_LENGTH} characters")
    return text


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    chunks, size = [], 0
    announced = int(headers.get(b"content-length", 0))
    while max(size, announced) <= limits.BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refused(400, "the request was cut short")
        chunks.append(message["body"])
        size += len(message["body"])
        if size <= limits.BODY_BYTES and not message.get("more_body"):
            return b"".join(chunks)
    raise Refused(413, f"the body is larger than {limits.BODY_BYTES:,} bytes")
