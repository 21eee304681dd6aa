"""The store in a SQLite file."""

import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path

from clickloop.backends.sqlite import Database
from clickloop.backends.store import (
    Address,
    Fields,
    Found,
    Head,
    Store,
    Superseded,
    Wanted,
    Write,
    new_revision,
)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS heads (shard TEXT PRIMARY KEY, revision BLOB, state BLOB);
CREATE TABLE IF NOT EXISTS cells (tbl TEXT, field BLOB, value, turn INTEGER, bytes INTEGER);
CREATE UNIQUE INDEX IF NOT EXISTS by_field ON cells (tbl, field);
CREATE INDEX IF NOT EXISTS by_turn ON cells (tbl, turn, field, bytes) WHERE turn;
CREATE TABLE IF NOT EXISTS totals (tbl TEXT PRIMARY KEY, bytes INTEGER);
CREATE TRIGGER IF NOT EXISTS grown AFTER INSERT ON cells WHEN new.turn BEGIN
    UPDATE totals SET bytes = bytes + new.bytes WHERE tbl = new.tbl; END;
CREATE TRIGGER IF NOT EXISTS changed AFTER UPDATE OF bytes ON cells WHEN new.turn BEGIN
    UPDATE totals SET bytes = bytes + new.bytes - old.bytes WHERE tbl = new.tbl; END;
CREATE TRIGGER IF NOT EXISTS shrunk AFTER DELETE ON cells WHEN old.turn BEGIN
    UPDATE totals SET bytes = bytes - old.bytes WHERE tbl = old.tbl; END;
"""
_UPSERT = (
    "INSERT INTO cells (tbl, field, value) VALUES (?, ?, ?)"
    " ON CONFLICT (tbl, field) DO UPDATE SET value = "
)
_UPSERT_CAPPED = (
    "INSERT INTO cells VALUES (?, ?, ?, ?4, length(?3))"
    " ON CONFLICT (tbl, field) DO UPDATE SET value = ?3, turn = ?4, bytes = length(?3)"
)
_SELECT = "SELECT field, CAST(value AS BLOB) FROM cells WHERE tbl = ?"
_CHUNK = 500


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        # A power cut may take the last commits, but whole: the workers then read them again.
        self._database = Database(path, _SCHEMA, synchronous="NORMAL")

    def heads(self, shards: Sequence[str]) -> list[Head]:
        with self._database.transaction() as database:
            return [_head(database, shard) for shard in shards]

    def commit(self, shard: str, revision: bytes, state: bytes, write: Write) -> bytes:
        successor = new_revision()
        with self._database.transaction(writing=True) as database:
            if _head(database, shard).revision != revision:
                raise Superseded(shard)
            database.execute("REPLACE INTO heads VALUES (?, ?, ?)", (shard, successor, state))
            _apply(database, shard, write)
        return successor

    def get_each(self, asks: Sequence[tuple[str, Wanted]]) -> list[Found]:
        with self._database.transaction() as database:
            return [
                {table: _get(database, _name(shard, table), wanted[table]) for table in wanted}
                for shard, wanted in asks
            ]

    def read(self, tables: Sequence[Address]) -> list[Fields]:
        with self._database.transaction() as database:
            return [dict(database.execute(_SELECT, (_name(*table),))) for table in tables]

    def scan(self, shard: str, table: str, cursor: bytes, count: int) -> tuple[bytes, Fields]:
        with self._database.transaction() as database:
            query = f"{_SELECT} AND field > ? ORDER BY field LIMIT ?"
            rows = database.execute(query, (_name(shard, table), cursor, count)).fetchall()
        return rows[-1][0] if len(rows) == count else b"", dict(rows)

    def sizes(self, tables: Sequence[Address]) -> list[int]:
        with self._database.transaction() as database:
            query = "SELECT count(*) FROM cells WHERE tbl = ?"
            return [database.execute(query, (_name(*table),)).fetchone()[0] for table in tables]

    def memory(self) -> tuple[int, int]:
        with self._database.transaction() as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return database.execute(query).fetchone()[0], 0

    def close(self) -> None:
        self._database.close()


def _name(shard: str, table: str) -> str:
    return f"{shard}:{table}"


def _head(database: sqlite3.Connection, shard: str) -> Head:
    row = database.execute("SELECT revision, state FROM heads WHERE shard = ?", (shard,)).fetchone()
    return Head(*row) if row else Head(b"", b"")


def _get(database: sqlite3.Connection, name: str, fields: Sequence[bytes]) -> list[bytes | None]:
    found: Fields = {}
    for start in range(0, len(fields), _CHUNK):
        chunk = fields[start : start + _CHUNK]
        query = f"{_SELECT} AND field IN ({','.join('?' * len(chunk))})"
        found.update(database.execute(query, (name, *chunk)))
    return list(map(found.get, fields))


def _apply(database: sqlite3.Connection, shard: str, write: Write) -> None:
    database.executemany(
        "DELETE FROM cells WHERE tbl = ?", [(_name(shard, t),) for t in write.drop]
    )
    for table, fields in write.delete.items():
        _delete(database, _name(shard, table), fields)
    for table, values in write.put.items():
        if cap := write.caps.get(table):
            _put_capped(database, _name(shard, table), values, cap)
        else:
            database.executemany(f"{_UPSERT}?3", _rows(_name(shard, table), values))
    for combined, tables in ("value + ?3", write.add), ("max(value, ?3)", write.at_least):
        for table, numbers in tables.items():
            database.executemany(_UPSERT + combined, _rows(_name(shard, table), numbers))


def _rows(name: str, values: Mapping[bytes, object], *more: int) -> list[tuple[object, ...]]:
    """In the index's order. sqlite3 binds a `bytearray` at once, but seeks an adapter for bytes."""
    return [(name, bytearray(field), values[field], *more) for field in sorted(values)]


def _delete(database: sqlite3.Connection, name: str, fields: Sequence[bytes]) -> None:
    query = "DELETE FROM cells WHERE tbl = ? AND field = ?"
    database.executemany(query, [(name, field) for field in fields])


def _put_capped(database: sqlite3.Connection, name: str, values: Fields, cap: int) -> None:
    capped = "FROM cells INDEXED BY by_turn WHERE tbl = ? AND turn"
    turn = (database.execute(f"SELECT max(turn) {capped}", (name,)).fetchone()[0] or 0) + 1
    database.executemany(_UPSERT_CAPPED, _rows(name, values, turn))
    total = database.execute("SELECT bytes FROM totals WHERE tbl = ?", (name,)).fetchone()
    if total is None:  # summed once; from then on the triggers keep it
        total = database.execute(f"SELECT total(bytes) {capped}", (name,)).fetchone()
        database.execute("INSERT INTO totals VALUES (?, ?)", (name, *total))
    excess = total[0] - cap
    oldest = database.execute(f"SELECT field, bytes {capped} ORDER BY turn, field", (name,))
    evicted = []
    while excess > 0:
        field, size = oldest.fetchone()
        evicted.append(field)
        excess -= size
    oldest.close()
    _delete(database, name, evicted)
