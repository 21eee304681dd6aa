"""A TCP proxy that plays the network between a client and Redis."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from tests.servers.ports import LOOPBACK, free_port

CHUNK_BYTES = 2**16
END_OF_REQUEST_SECONDS = 0.1  # a client silent for this long is waiting for its reply


@dataclass
class _Trap:
    marker: bytes
    sprung: threading.Event = field(default_factory=threading.Event)


class Proxy:
    """Forwards `url` to a loopback port, from a thread, inside its `with` block."""

    def __init__(self, target_port: int) -> None:
        self.port = free_port()
        self.url = f"redis://{LOOPBACK}:{self.port}"
        self._target_port = target_port
        self._traps: list[_Trap] = []
        self._connections: set[asyncio.Task[None]] = set()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="proxy", daemon=True)
        self._thread.start()
        self._listener = self._run(asyncio.start_server(self._accept, LOOPBACK, self.port))
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._listener.close)
        self._run(self._close_connections())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def redirect(self, port: int) -> None:
        """Fail over behind one address: open connections close, and new ones go to `port`."""
        self._target_port = port
        self._run(self._close_connections())

    def drop_next_reply(self, containing: bytes) -> threading.Event:
        """Let the next request with these bytes run, then hang up instead of replying.

        Returns an event that is set once that has happened.
        """
        trap = _Trap(containing)
        self._traps.append(trap)
        return trap.sprung

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _close_connections(self) -> None:
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            replies, server = await asyncio.open_connection(LOOPBACK, self._target_port)
            with closing(server):
                await _Connection(client, server, self._traps).relay(requests, replies)


class _Connection:
    def __init__(
        self, client: asyncio.StreamWriter, server: asyncio.StreamWriter, traps: list[_Trap]
    ) -> None:
        self._client = client
        self._server = server
        self._traps = traps
        self._caught_by: _Trap | None = None

    async def relay(self, requests: asyncio.StreamReader, replies: asyncio.StreamReader) -> None:
        """Pass bytes both ways until the server hangs up."""
        sending = asyncio.create_task(self._pass_requests(requests))
        try:
            while chunk := await replies.read(CHUNK_BYTES):
                if self._caught_by is None:
                    self._client.write(chunk)
                    await self._client.drain()
        finally:
            sending.cancel()
            if self._caught_by is not None:
                self._caught_by.sprung.set()

    async def _pass_requests(self, requests: asyncio.StreamReader) -> None:
        previous = b""
        with suppress(OSError):
            while chunk := await self._next_chunk(requests):
                if self._caught_by is None:
                    self._check_traps(previous, chunk)
                self._server.write(chunk)
                await self._server.drain()
                previous = chunk
        # Redis runs all it has been sent before it hangs up in turn. Cutting at the first reply
        # instead would abort a long pipeline half-way.
        with suppress(OSError):
            self._server.write_eof()

    async def _next_chunk(self, requests: asyncio.StreamReader) -> bytes:
        """Empty when the client has left, or when a trapped request is complete."""
        try:
            async with asyncio.timeout(END_OF_REQUEST_SECONDS if self._caught_by else None):
                return await requests.read(CHUNK_BYTES)
        except TimeoutError:
            return b""

    def _check_traps(self, previous: bytes, chunk: bytes) -> None:
        for trap in self._traps:
            # A marker may straddle two chunks, but must end in this one.
            overlap = previous[max(0, len(previous) - len(trap.marker) + 1) :]
            if trap.marker in overlap + chunk:
                self._traps.remove(trap)
                self._caught_by = trap
                return
