"""HTTP/1.1 on one connection. httptools parses; a request that need not wait needs no task.

An ASGI server would cost more than all the work of choosing an ad.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from clickloop import limits
from clickloop.api.http import TOO_LARGE, App, Call, Response, problem

HEAD_BYTES = 64 * 1024
LINGER_SECONDS = 5


class Connection(asyncio.Protocol):
    """Answers its requests one at a time, in order. It is in `connections` while it is open."""

    _transport: asyncio.Transport

    def __init__(self, app: App, connections: set["Connection"]) -> None:
        self.active_at = time.monotonic()
        self._app = app
        self._connections = connections
        self._parser = HttpRequestParser(self)
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._unparsed = 0  # bytes since the last whole head or piece of a body
        self._without_upgrade = b""
        self._call: Call | None = None  # whose body is arriving
        self._waiting: deque[Call] = deque()
        self._answering: asyncio.Future[None] | None = None
        self._can_write = self._is_reading = True
        self._is_ending = self._is_lingering = False

    @property
    def is_busy(self) -> bool:
        return self._answering is not None

    def end(self) -> None:
        """Close, once the requests that have begun are answered."""
        self._is_ending = True
        self._answer()

    def abort(self) -> None:
        self._transport.abort()

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self._connections.discard(self)
        self._waiting.clear()
        del self._parser  # it refers back to us

    def data_received(self, data: bytes) -> None:
        if self._is_lingering:
            return
        self._unparsed += len(data)
        while data:
            data = self._parse(data)
        if self._unparsed > HEAD_BYTES:
            self._give_up(problem(431, f"the headers are larger than {HEAD_BYTES:,} bytes"))
        self._answer()

    def eof_received(self) -> bool:
        self._call, self._url = None, b""
        self.end()
        return True

    def pause_writing(self) -> None:
        self._can_write = False

    def resume_writing(self) -> None:
        self._can_write = True
        self._answer()

    # Called by the parser.

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._url:  # else a trailer
            self._headers[name.lower()] = value.rstrip()

    def on_headers_complete(self) -> None:
        method, url, headers = self._parser.get_method(), self._url, self._headers
        self._url, self._headers, self._unparsed = b"", {}, 0
        if b"upgrade" in headers and self._parser.should_upgrade():
            del headers[b"upgrade"]
            lines = b"".join(b"%b: %b\r\n" % header for header in headers.items())
            self._without_upgrade = b"%b %b HTTP/1.1\r\n%b\r\n" % (method, url, lines)
            return
        call = self._app.admit(method, url, headers)
        call.is_last = not self._parser.should_keep_alive()
        holds_body_back = headers.get(b"expect", b"").lower() == b"100-continue"
        if call.refusal:  # at once; its body is dropped as it comes
            call.is_last |= holds_body_back
            self._waiting.append(call)
        else:
            self._call = call
            if holds_body_back and not (self._waiting or self._answering):
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        self._unparsed = 0
        if call := self._call:
            call.body += part
            if len(call.body) > limits.BODY_BYTES:
                call.refusal = TOO_LARGE
                call.body.clear()
                self.on_message_complete()

    def on_message_complete(self) -> None:
        if self._call:
            self._waiting.append(self._call)
            self._call = None

    def _parse(self, data: bytes) -> bytes:
        """Returns what is left to parse."""
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            # Java's client offers HTTP/2, and the parser then stops short of the body.
            head, self._without_upgrade = self._without_upgrade, b""
            self._parser = HttpRequestParser(self)
            return head + data[upgrade.args[0] :]
        except HttpParserError:
            self._give_up(problem(400, "this is not HTTP/1.1"))
        return b""

    def _give_up(self, refusal: Response) -> None:
        self._call = None
        self._waiting.append(Call(refusal=refusal, is_last=True))

    def _answer(self) -> None:
        self.active_at = time.monotonic()
        while self._waiting and self._can_write and not self._answering:
            call = self._waiting.popleft()
            response = self._app.answer(call)
            if isinstance(response, Response):
                self._write(call, response)
            else:
                self._answering = asyncio.ensure_future(self._write_later(call, response))
        if self._transport.is_closing():
            return
        if self._is_ending and not (self._answering or self._has_more()):
            self._transport.close()
        elif self._waiting and self._is_reading:  # or a client that never reads would fill memory
            self._is_reading = False
            self._transport.pause_reading()
        elif not (self._waiting or self._is_reading):
            self._is_reading = True
            self._transport.resume_reading()

    def _has_more(self) -> bool:
        return bool(self._waiting or self._call or self._url)

    async def _write_later(self, call: Call, response: Awaitable[Response]) -> None:
        self._write(call, await response)
        self._answering = None
        self._answer()

    def _write(self, call: Call, response: Response) -> None:
        body, status, content_type = response
        is_last = call.is_last or (self._is_ending and not self._has_more())
        if not self._transport.is_closing():
            head = _head(status, content_type, is_last, int(time.time()))
            self._transport.write(b"%b%d\r\n\r\n%b" % (head, len(body), body * call.wants_body))
        call.count(status)
        if is_last:
            self._waiting.clear()
            if call.refusal and not (self._is_ending or self._transport.is_closing()):
                self._linger()
            else:
                self._transport.close()

    def _linger(self) -> None:
        """To close on bytes that are still coming would wipe out the answer on its way."""
        self._is_lingering, self._call, self._url = True, None, b""
        self._transport.write_eof()
        asyncio.get_running_loop().call_later(LINGER_SECONDS, self.abort)


@lru_cache(maxsize=16)
def _head(status: int, content_type: bytes, is_last: bool, second: int) -> bytes:
    """Up to the body's length."""
    return (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"date: {formatdate(second, usegmt=True)}\r\n"
        f"connection: {'close' if is_last else 'keep-alive'}\r\n"
        f"content-type: {content_type.decode()}\r\n"
        "content-length: "
    ).encode()
