"""A small application over a table of routes.

A framework would cost several times the work of choosing an ad, and would split a user id at an
encoded slash.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote_to_bytes

import msgspec
from msgspec import Struct, field

from clickloop import limits, metrics
from clickloop.api.guard import Access, Guard, Refused
from clickloop.api.schemas import Problem
from clickloop.errors import BadInput, Unavailable
from clickloop.events import UNDECODABLE

logger = logging.getLogger(__name__)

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


def problem(status: int, reason: str) -> Response:
    return json(Problem(reason), status)


TOO_LARGE = problem(413, f"the body is larger than {limits.BODY_BYTES:,} bytes")


class Route(NamedTuple):
    method: str
    path: str  # with {parameters}
    access: Access
    handle: Callable[[Request], Response | Awaitable[Response]]
    # For the OpenAPI document, like the handler's docstring.
    answer: object = None
    body: object = None
    query: type | None = None
    status: int = 200


class Call(Struct, gc=False):
    """A request on its way from its head to its answer. It has a route, or a refusal, or both."""

    route: Route | None = None
    parameters: dict[str, str] = {}
    query_string: bytes = b""
    body: bytearray = bytearray()
    refusal: Response | None = None
    wants_body: bool = True  # False for HEAD
    is_last: bool = False  # of its connection
    started: float = field(default_factory=time.perf_counter)

    @property
    def label(self) -> str:
        return self.route.path if self.route else "other"

    def count(self, status: int) -> None:
        _timer(self.label, status)(time.perf_counter() - self.started)


class App:
    """Runs on the event loop, and raises nothing."""

    def __init__(self, routes: Sequence[Route], guard: Guard) -> None:
        self._routes = routes
        self._fixed = {(r.method.encode(), r.path.encode()): r for r in routes if "{" not in r.path}
        self._guard = guard

    def admit(self, method: bytes, url: bytes, headers: dict[bytes, bytes]) -> Call:
        """All that can be settled before the body has come."""
        path, _, query_string = url.partition(b"?")
        call = Call(self._fixed.get((method, path)), {}, query_string, wants_body=method != b"HEAD")
        try:
            if call.route is None:
                call.route, call.parameters = self._find(method.decode(), path)
            self._guard.check(call.route.access, headers)
            if int(headers.get(b"content-length", 0)) > limits.BODY_BYTES:
                call.refusal = TOO_LARGE
        except Exception as error:
            call.refusal = _failure(call, error)
        return call

    def answer(self, call: Call) -> Response | Awaitable[Response]:
        if call.refusal:
            return call.refusal
        assert call.route
        try:
            response = call.route.handle(
                Request(call.parameters, call.query_string, bytes(call.body))
            )
        except Exception as error:
            return _failure(call, error)
        call.body.clear()
        return response if isinstance(response, Response) else _guarded(call, response)

    def _find(self, method: str, raw_path: bytes) -> tuple[Route, dict[str, str]]:
        method = "GET" if method == "HEAD" else method
        if not raw_path.startswith(b"/"):  # a whole URL, as proxies may send
            raw_path = b"/" + raw_path.partition(b"://")[2].partition(b"/")[2]
        matches = [(route, _parameters(route.path, raw_path)) for route in self._routes]
        allowed = {route.method: (route, found) for route, found in matches if found is not None}
        if method in allowed:
            return allowed[method]
        if allowed:
            raise Refused(405, f"this path takes {' or '.join(allowed)}")
        raise Refused(404, "no such path; /openapi.json lists them")


async def _guarded(call: Call, response: Awaitable[Response]) -> Response:
    try:
        return await response
    except Exception as error:
        return _failure(call, error)


def _failure(call: Call, error: Exception) -> Response:
    match error:
        case Refused():
            return problem(error.status, str(error))
        case BadInput():
            return problem(400, str(error))
        case Unavailable():
            return problem(503, str(error))
    logger.error("%s failed", call.label, exc_info=error)
    return problem(500, "an internal error, which is in the API's log")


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
