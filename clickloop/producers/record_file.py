"""The records of a file, whether it holds lines, a table, a JSON array or Parquet."""

import gzip
import io
import json
import math
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from clickloop.errors import BadInput
from clickloop.mapping import Mapping
from clickloop.producers.cells import Record
from clickloop.producers.table import Header, find_header, rows
from clickloop.producers.totals import Footer

LINE_LENGTH = 4 * 1024 * 1024
PARQUET_ROWS = 10_000
_HEAD_LINES, _HEAD_LENGTH = 200, 256 * 1024  # in which the layout is looked for
GZIP_MAGIC, _PARQUET_MAGIC = b"\x1f\x8b", b"PAR1"
_PACKED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9")
_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_INDENTED = re.compile(r"\s*\{[ \t]*[\r\n]")
_BOM = "\ufeff"

# A line, a row or object, or the reason why there is none; with its line or row number.
Numbered = tuple[int, bytes | Record | BadInput]


class RecordFile:
    """Streams, in bounded memory. Text may be gzipped, and may come through a pipe.

    It is a table if a line near its top has at least `least` of the `columns`.
    """

    def __init__(self, path: Path, columns: Collection[str], mapping: Mapping, least: int) -> None:
        self.path = path
        self.position = 0  # in the file as stored
        self.unit = "line"  # what the numbers count
        self.header: Header | None = None  # of a table, from the first record on
        self.fingerprint = ""  # of a table's first rows
        self.notes: list[str] = []  # for the user, after the reading
        self._columns, self._mapping, self._least = columns, mapping, least

    def __iter__(self) -> Iterator[Numbered]:
        """Raises `BadInput` if the file itself cannot be read, or is cut short."""
        number = 0
        try:
            with self.path.open("rb") as stored:
                is_parquet = stored.peek().startswith(_PARQUET_MAGIC)
                look_at = 0 if stored.seekable() and not is_parquet else math.inf
                for number, record in self._parquet() if is_parquet else self._text(stored):
                    if number >= look_at:
                        self.position, look_at = stored.tell(), number + 1_000
                    yield number, record
        except FileNotFoundError:
            raise BadInput(f"there is no file {self.path}") from None
        except (OSError, EOFError, zlib.error, UnicodeError, BadInput) as error:
            where = f" past {self.unit} {number:,}" if number else ""
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise BadInput(f"cannot read {self.path}{where}: {cause}") from None

    def is_totals(self, footer: Footer, read: Callable[[Record], object]) -> bool:
        """Only if `read` refuses it as data, or its figures are the sums. Notes either answer."""
        try:
            read(footer)
        except BadInput:
            is_totals = True
        else:
            again = RecordFile(self.path, self._columns, self._mapping, self._least)
            above = (row for line, row in again if line < footer.line and isinstance(row, dict))
            is_totals = self.path.is_file() and footer.is_sum_of(above)
        fate = "is left out as a row of totals"
        if not is_totals:
            fate = "is read as data; remove it if it is a row of totals"
        self.notes.append(f"Line {footer.line:,} of {self.path} {fate}.")
        return is_totals

    def _text(self, stored: io.BufferedReader) -> Iterator[Numbered]:
        if stored.peek().startswith(_PACKED):
            raise BadInput("it is a workbook or an archive; save it as CSV, unpack it, or gzip it")
        plain = gzip.GzipFile(fileobj=stored) if stored.peek().startswith(GZIP_MAGIC) else stored
        encoding = self._mapping.encoding or json.detect_encoding(plain.peek(4))
        # Wrong bytes are kept, so that they cost only the records that need them.
        with io.TextIOWrapper(plain, encoding, "surrogateescape", newline="") as text:
            lines = iter(partial(text.readline, LINE_LENGTH), "")
            # Files that were joined have a byte-order mark wherever one began.
            yield from self._laid_out(map(str.lstrip, lines, repeat(_BOM)))

    def _laid_out(self, lines: Iterator[str]) -> Iterator[Numbered]:
        head = _head(lines)
        start, lines = "".join(head), chain(head, lines)
        if _ARRAY.match(start) or _INDENTED.match(start):
            self.unit = "record"
            return _json_values(lines, "item" if _ARRAY.match(start) else "")
        if not start.lstrip().startswith("{"):
            header = find_header(head, self._columns, self._mapping.separator)
            if header.known >= self._least:
                self.header, self.fingerprint = header, xxh3_64_hexdigest(_as_bytes(start))
                return rows(lines, header)
        return _lines(lines)

    def _parquet(self) -> Iterator[Numbered]:
        import polars as pl  # slow to import, and only Parquet needs it

        self.unit, number = "row", 0
        try:
            table = pl.scan_parquet(self.path, glob=False)
            size, total = self.path.stat().st_size, table.select(pl.len()).collect().item()
            self.header = Header(table.collect_schema().names(), "", 0, 0)
            first = repr(table.head(_HEAD_LINES).collect().rows())
            self.fingerprint = xxh3_64_hexdigest(first.encode())
            for batch in table.collect_batches(chunk_size=PARQUET_ROWS):
                self.position = size * number // max(total, 1)
                yield from enumerate(batch.iter_rows(named=True), number + 1)
                number += batch.height
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise BadInput(str(error)) from None


def _head(lines: Iterator[str]) -> list[str]:
    head, length = [], 0
    for line in lines:
        head.append(line)
        length += len(line)
        if len(head) == _HEAD_LINES or length > _HEAD_LENGTH:
            break
    return head


def _lines(lines: Iterator[str]) -> Iterator[Numbered]:
    for number, line in enumerate(lines, 1):
        if _is_cut(line):
            yield number, BadInput(f"the line is longer than {LINE_LENGTH:,} characters")
            while _is_cut(next(lines, "")):
                pass
        elif line and not line.isspace():
            yield number, _as_bytes(line.rstrip("\r\n"))


def _json_values(lines: Iterator[str], prefix: str) -> Iterator[Numbered]:
    import ijson

    values: list[Any] = ijson.sendable_list()
    parser = ijson.items_coro(values, prefix, use_float=True, multiple_values=True)
    number = 0
    try:
        for line in chain(filter(None, lines), [None]):
            if line is None:
                parser.close()
            else:
                parser.send(_as_bytes(line))
            for value in values:
                number += 1
                yield number, value if isinstance(value, dict) else BadInput("not a JSON object")
            values.clear()
    except ijson.JSONError as error:
        raise BadInput(f"its JSON is broken: {error}") from None


def _is_cut(line: str) -> bool:
    return len(line) >= LINE_LENGTH and not line.endswith(("\n", "\r"))


def _as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
