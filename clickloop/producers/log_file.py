"""Read a file in any format as checked events."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from clickloop import clock
from clickloop.errors import BadInput
from clickloop.events import Event, Message
from clickloop.mapping import DateOrder, Field
from clickloop.producers.cells import Record, fold
from clickloop.producers.formats import FORMATS, Translator, checked
from clickloop.producers.formats.base import PLACE, Ignored
from clickloop.producers.record_file import RecordFile
from clickloop.producers.table import Header
from clickloop.producers.times import AmbiguousTime, UnknownDateOrder
from clickloop.producers.totals import Footer
from clickloop.state.edits import ItemEdit

RECORD_EVENTS = 1_024  # the most that one record can give
_KINDS_KEPT = 1_000  # of reasons and of ignored names
_SAMPLE = 5_000  # records by which a format is guessed
_PLAIN_SAMPLE = 500  # understood without one reject, they leave no doubt


class Encoded(msgspec.Struct, gc=False):
    event: Event
    json: bytes  # in the native format
    number: int  # rises through the file, and depends only on the event's place in it


class Reason(NamedTuple):
    first: int  # the line or row at which it was first given
    text: str  # as it was there


class LogFile:
    """One pass over a file. A malformed record is counted, and the reading goes on.

    With `needs_user`, a table must have the mapping's column for the user, even if it is labelled.
    """

    def __init__(self, path: Path, translate: Translator, needs_user: bool = False) -> None:
        self.path = path
        self.format = translate.name
        mapping = msgspec.json.encode(translate.mapping, order="sorted").decode()
        self.reading = f"{translate.format.columns} {mapping}"  # equal readings give equal events
        self.understood = self.ignored = self.rejected = 0  # records
        self.ignored_names: Counter[str] = Counter()
        self.reasons: Counter[Reason] = Counter()
        self.on_reject: Callable[[int, str], object] = lambda number, reason: None
        self._reasons: dict[str, Reason] = {}
        self._translate, self._needs_user = translate, needs_user
        self._records = self._open()

    @property
    def position(self) -> int:
        """In the file as stored."""
        return self._records.position

    @property
    def unit(self) -> str:
        return self._records.unit

    @property
    def header(self) -> Header | None:
        return self._records.header

    @property
    def notes(self) -> list[str]:
        return self._records.notes

    def __iter__(self) -> Iterator[Encoded | ItemEdit]:
        """Raises `BadInput` if the file itself cannot be read, is cut short, or is ambiguous."""
        for number, record in self._placed():
            if isinstance(record, Footer) and self._records.is_totals(record, self._check):
                self._ignore("a row of totals")
                continue
            try:
                found = self._found(record)
                accepted: list[Encoded | ItemEdit] = []
                for place, message in enumerate(found, number * RECORD_EVENTS):
                    each = checked(message, clock.now())
                    accepted.append(each if isinstance(each, ItemEdit) else Encoded(*each, place))
            except AmbiguousTime as error:
                raise BadInput(f"{self.unit} {number:,} of {self.path}: {error}") from None
            except BadInput as error:
                self._reject(number, str(error))
                continue
            if accepted:
                self.understood += 1
                yield from accepted
            elif isinstance(found, Ignored):
                self._ignore(found.name)

    def unmet(self) -> dict[Field, str]:
        """The mapping's columns that none of the events read so far has had."""
        return self._translate.unmet() if self.understood else {}

    def likelier_format(self) -> str | None:
        """Another format, if this one reads the top of the file badly and that one better."""
        if not self.path.is_file():
            return None  # a pipe can be read only once
        own = self._trial(self.format, enough=_PLAIN_SAMPLE)
        if own["understood"] > 10 * own["rejected"]:
            return None
        scores = {name: self._trial(name)["understood"] for name in FORMATS}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] > own["understood"] else None

    def _trial(self, format_name: str, enough: int = _SAMPLE) -> Counter[str]:
        translate = Translator(format_name, self._translate.mapping)
        fates: Counter[str] = Counter()
        with suppress(BadInput):
            for _, record in islice(LogFile(self.path, translate)._placed(), _SAMPLE):
                try:
                    fates["understood"] += not isinstance(record, BadInput) and bool(
                        translate(record)
                    )
                except BadInput as error:
                    fates["understood" if isinstance(error, AmbiguousTime) else "rejected"] += 1
                if fates["understood"] >= enough and not fates["rejected"]:
                    break
        return fates

    def _open(self) -> RecordFile:
        mapping, form = self._translate.mapping, self._translate.format
        columns = {*form.columns, *mapping.columns.values(), *mapping.names("user", ())}
        return RecordFile(self.path, columns, mapping, least=0 if form.files_only else 2)

    def _placed(self) -> Iterator[tuple[int, bytes | Record | BadInput]]:
        records, is_checked = self._records, False
        for number, record in records:
            if records.header and isinstance(record, dict):
                if not is_checked:
                    self._check_columns()
                    is_checked = True
                record[PLACE] = f"{records.fingerprint}-{number}"
            yield number, record

    def _check_columns(self) -> None:
        """A misspelt optional column would otherwise go unnoticed."""
        header, mapping = self.header, self._translate.mapping
        if header is None or not self._translate.format.files_only:
            return
        present = set(map(fold, header.names))
        wanted: dict[str, tuple[str, ...]] = {
            f"--column {field}": (name,) for field, name in mapping.columns.items()
        }
        if self._needs_user:
            wanted["--user"] = mapping.names("user", ())
        for flag, names in wanted.items():
            if not present & {fold(each) for name in names for each in (name, name.split(".")[0])}:
                raise BadInput(
                    f"{self.path} has no column {','.join(names)!r} for {flag}, only {header}"
                )

    def _check(self, record: Record) -> None:
        """Raises `BadInput` if the record would be rejected."""
        with suppress(AmbiguousTime):  # which stops the reading instead
            for message in self._found(record):
                checked(message, clock.now())

    def _found(self, record: bytes | Record | BadInput) -> Sequence[Message | ItemEdit]:
        if isinstance(record, BadInput):
            raise record
        try:
            found = self._translate(record)
        except UnknownDateOrder as error:
            if not (order := error.evident or self._evident_date_order()):
                raise
            self._translate = self._translate.with_date_order(order)
            found = self._translate(record)
        if len(found) > RECORD_EVENTS:
            raise BadInput(f"the record holds more than {RECORD_EVENTS:,} events")
        return found

    def _evident_date_order(self) -> DateOrder | None:
        """Look ahead for a date, such as 13/02/2024, that can be read in only one way."""
        ahead = LogFile(self.path, self._translate)._placed() if self.path.is_file() else ()
        for _, record in ahead:
            try:
                if not isinstance(record, BadInput):
                    self._translate(record)
            except UnknownDateOrder as error:
                if error.evident:
                    return error.evident
            except BadInput:
                continue
        return None

    def _ignore(self, name: str) -> None:
        self.ignored += 1
        if name in self.ignored_names or len(self.ignored_names) < _KINDS_KEPT:
            self.ignored_names[name] += 1

    def _reject(self, number: int, text: str) -> None:
        self.rejected += 1
        self.on_reject(number, text)
        kind = text.partition(": ")[0]  # what follows is the value or the place, which vary
        if kind in self._reasons or len(self._reasons) < _KINDS_KEPT:
            self.reasons[self._reasons.setdefault(kind, Reason(number, text))] += 1
