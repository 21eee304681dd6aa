"""Read a file of JSON Lines, gzipped or not, as checked events."""

import gzip
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from clickloop import clock
from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE, Event, Message, decode_event, refuse_future
from clickloop.producers.formats.base import Translate
from clickloop.state.edits import ItemEdit

LINE_BYTES = 4 * 1024 * 1024
_GZIP_MAGIC = b"\x1f\x8b"
_REASONS_KEPT = 1_000


class Encoded(NamedTuple):
    event: Event
    json: bytes  # in the native format


class LogFile:
    """One pass over a file. A malformed line is counted, and the reading goes on."""

    def __init__(self, path: Path, translate: Translate) -> None:
        self.path = path
        self.position = 0  # in the file as stored
        self.ignored = self.rejected = 0
        self.reasons: Counter[str] = Counter()
        self.first_line: dict[str, int] = {}  # of each reason
        self._translate = translate
        self._latest = clock.now()

    def __iter__(self) -> Iterator[Encoded | ItemEdit]:
        """Raises `BadInput` if the file itself cannot be read, or is cut short."""
        for number, line in self._lines():
            try:
                found = [self._checked(each) for each in self._translate(line)]
            except (BadInput, *UNDECODABLE) as error:
                self._reject(number, str(error)[:300])
            else:
                self.ignored += not found
                yield from found

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        number = 0
        try:
            with self.path.open("rb") as stored:
                file = (
                    gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == _GZIP_MAGIC else stored
                )
                while line := file.readline(LINE_BYTES):
                    number += 1
                    if number % 1_000 == 0 and stored.seekable():
                        self.position, self._latest = stored.tell(), clock.now()
                    if len(line) == LINE_BYTES and not line.endswith(b"\n"):
                        self._reject(number, f"the line is longer than {LINE_BYTES:,} bytes")
                        while line and not line.endswith(b"\n"):
                            line = file.readline(LINE_BYTES)
                    elif line := line.removeprefix(BOM_UTF8).strip():
                        yield number, line
        except (OSError, EOFError, zlib.error) as error:
            where = f" past line {number:,}" if number else ""
            cause = getattr(error, "strerror", None) or error
            raise BadInput(f"cannot read {self.path}{where}: {cause}") from None

    def _checked(self, found: Message | ItemEdit) -> Encoded | ItemEdit:
        # Through the same decoder as on the topic, so that what passes here passes there.
        json = msgspec.json.encode(found)
        if isinstance(found, ItemEdit):
            return msgspec.json.decode(json, type=ItemEdit)
        event = decode_event(json)
        refuse_future(event, self._latest)
        return Encoded(event, json)

    def _reject(self, number: int, reason: str) -> None:
        self.rejected += 1
        if reason in self.reasons or len(self.reasons) < _REASONS_KEPT:
            self.reasons[reason] += 1
            self.first_line.setdefault(reason, number)
