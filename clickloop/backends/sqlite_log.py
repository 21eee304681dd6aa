"""The log in a SQLite file: durable, one partition, no consumer groups."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from pathlib import Path

from clickloop import clock
from clickloop.backends.log import Batch, Identity, Letter, Record, Retention, Topic
from clickloop.backends.sqlite import Database
from clickloop.errors import NoSuchTopic

_SCHEMA = """
CREATE TABLE IF NOT EXISTS topics (
    number INTEGER PRIMARY KEY, name TEXT UNIQUE, id TEXT, retention INTEGER,
    start INTEGER DEFAULT 0, next INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS records (
    topic INTEGER, offset INTEGER, arrived INTEGER, key BLOB, value BLOB, compacted INTEGER,
    PRIMARY KEY (topic, offset)) WITHOUT ROWID;
CREATE UNIQUE INDEX IF NOT EXISTS last_of_key ON records (topic, key) WHERE compacted;
"""
# A batch rewrites each of its users whole, so a backlog is cheapest in few, large ones.
_PAGE = 100_000
_PAGE_BYTES = 16 * 1024 * 1024
_POLL_SECONDS = 0.01
_QUIET_POLL_SECONDS = 0.05  # once nothing has come for `_QUIET_SECONDS`
_QUIET_SECONDS = 2.0


class SqliteLog:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, synchronous="FULL", page_size=16_384)

    def create(self, topics: Sequence[Topic]) -> None:
        with self._database.transaction(writing=True) as database:
            database.executemany(
                "INSERT INTO topics (name, id, retention) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                [(topic.name, uuid.uuid4().hex, topic.retention) for topic in topics],
            )

    def identify(self, topic: str) -> Identity:
        return Identity(self._describe(topic)[0], partitions=1)

    def retention(self, topic: str) -> Retention:
        return Retention(self._describe(topic)[3], size=None)

    def starts(self, topic: str, partitions: int) -> list[int]:
        return [self._describe(topic)[1]]

    def ends(self, topic: str, partitions: int) -> list[int]:
        return [self._describe(topic)[2]]

    def append(self, topic: str, letters: Sequence[Letter]) -> list[int]:
        with self._database.transaction(writing=True) as database:
            number, retention, end = database.execute(
                "UPDATE topics SET next = next + ? WHERE name = ?"
                " RETURNING number, retention, next",
                (len(letters), topic),
            ).fetchone()
            offsets = range(end - len(letters), end)
            now, compacted = clock.now(), int(retention is None)
            database.executemany(
                "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (number, offset, now, key, value, compacted)
                    for offset, (_, key, value) in enumerate(letters, offsets.start)
                ],
            )
            if letters and not compacted:
                (start,) = database.execute(
                    "SELECT offset FROM records WHERE topic = ? AND arrived >= ?"
                    " ORDER BY offset LIMIT 1",
                    (number, now - retention),
                ).fetchone()
                database.execute(
                    "DELETE FROM records WHERE topic = ? AND offset < ?", (number, start)
                )
                database.execute("UPDATE topics SET start = ? WHERE number = ?", (start, number))
        return list(offsets)

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Record]:
        while page := self.page(topic, start, end):
            yield from page
            start = page[-1].offset + 1

    def page(self, topic: str, start: int, end: int = 2**62) -> list[Record]:
        with self._database.transaction() as database:
            rows = database.execute(
                "SELECT offset, arrived, key, value FROM records"
                " WHERE topic = (SELECT number FROM topics WHERE name = ?)"
                " AND offset >= ? AND offset < ? ORDER BY offset LIMIT ?",
                (topic, start, end, _PAGE),
            )
            page, size = [], 0
            for record in starmap(Record, rows):
                page.append(record)
                if (size := size + len(record.value)) > _PAGE_BYTES:
                    break
            rows.close()
            return page

    def subscribe(self, topic: str, group: str) -> "SqliteSubscription":
        return SqliteSubscription(self, topic)

    def close(self) -> None:
        self._database.close()

    def _describe(self, topic: str) -> tuple[str, int, int, int | None]:
        with self._database.transaction() as database:
            query = "SELECT id, start, next, retention FROM topics WHERE name = ?"
            row: tuple[str, int, int, int | None] | None = database.execute(
                query, (topic,)
            ).fetchone()
        if row is None:
            raise NoSuchTopic(f"the topic {topic} does not exist")
        return row


class SqliteSubscription:
    def __init__(self, log: SqliteLog, topic: str) -> None:
        self._log = log
        self._topic = topic
        self._position: int | None = None
        self._active_at = time.monotonic()

    def poll(self, timeout: float) -> dict[int, Batch]:
        deadline = time.monotonic() + timeout
        while (start := self._position) is None or not (page := self._log.page(self._topic, start)):
            if (now := time.monotonic()) >= deadline:
                return {}
            is_quiet = now > self._active_at + _QUIET_SECONDS
            time.sleep(min(_QUIET_POLL_SECONDS if is_quiet else _POLL_SECONDS, deadline - now))
        self._active_at = time.monotonic()
        if page[0].offset != start:  # gone to retention
            self._position = None
            return {}
        self._position = page[-1].offset + 1
        return {0: Batch(start, self._position, page)}

    def positions(self) -> dict[int, int | None]:
        return {0: self._position}

    def seek(self, partition: int, offset: int | None) -> None:
        self._position = offset

    def announce(self, offsets: Mapping[int, int]) -> None:
        """No lag tool reads this file."""

    def close(self) -> None:
        """The file stays open for the log."""
