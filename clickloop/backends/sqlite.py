"""A SQLite file that several threads and processes use at once."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from clickloop.errors import BadInput, Unavailable

_WAIT_SECONDS = 20


class Database:
    def __init__(
        self, path: Path, schema: str, synchronous: Literal["FULL", "NORMAL"], page_size: int = 4096
    ) -> None:
        self._path = path
        self._synchronous = synchronous
        self._local = threading.local()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            connection = self._connection()
            connection.execute(f"PRAGMA page_size = {page_size}")  # a file keeps its first
            _use_wal(connection)
            connection.executescript(schema)
        except (OSError, sqlite3.Error) as error:
            raise BadInput(f"cannot use {path}: {error}") from None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection() as connection:
                connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
        except sqlite3.OperationalError as error:
            raise Unavailable(f"{self._path} is unavailable: {error}") from None

    def close(self) -> None:
        """Close this thread's connection. Those of other threads close when they end."""
        self._connection().close()
        del self._local.connection

    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = sqlite3.connect(
                self._path, timeout=_WAIT_SECONDS, isolation_level=None
            )
            self._local.connection.executescript(
                f"PRAGMA synchronous = {self._synchronous}; PRAGMA cache_size = -32000;"
                "PRAGMA journal_size_limit = 67108864;"
            )
        connection: sqlite3.Connection = self._local.connection
        return connection


def _use_wal(connection: sqlite3.Connection) -> None:
    """For this one lock SQLite does not wait, and roles that start together all want it."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
