"""Read logged impressions, with their rewards and propensities, from a table."""

from copy import copy
from pathlib import Path

import numpy as np

from clickloop.errors import BadInput
from clickloop.mapping import Mapping
from clickloop.models.off_policy import Floats, Logged
from clickloop.producers.cells import Record, as_number, by_folded, fold
from clickloop.producers.record_file import RecordFile
from clickloop.producers.totals import Footer

FIELDS = ("item", "position", "reward", "propensity", "target")


class ImpressionTable:
    """`columns` gives the header of each field that does not go by its own name."""

    def __init__(self, path: Path, columns: dict[str, str], separator: str | None) -> None:
        self._path, self._columns = path, columns
        self._names = {field: columns.get(field, field) for field in FIELDS}
        self._file = RecordFile(path, self._names.values(), Mapping(separator=separator), least=0)
        self.notes = self._file.notes
        self._rows: list[int] = []
        self._cells: dict[str, list[object]] = {}
        for number, record in self._file:
            if isinstance(record, Footer) and self._file.is_totals(record, self._check):
                continue
            if not isinstance(record, dict):
                cause = record if isinstance(record, BadInput) else "it is not a row of a table"
                raise BadInput(f"row {number:,} of {path}: {cause}")
            self._add(number, record)
        if self._file.header is None or not self._file.header.names:
            raise BadInput(f"cannot read {path}: it has no header")
        if not self._rows:
            raise BadInput(f"{path} has no impressions")

    def has(self, field: str) -> bool:
        return field in self._columns or field in self._cells

    def logged(self) -> Logged:
        items = np.array(["" if item is None else str(item) for item in self._column("item")])
        self._require("item", items != "", "an item")
        positions = self._numbers("position") if self.has("position") else np.zeros(len(items))
        rewards, propensities = self._numbers("reward"), self._numbers("propensity")
        self._require("position", (positions % 1 == 0) & (abs(positions) < 1e9), "a position")
        self._require("reward", rewards >= 0, "a reward of 0 or more")
        self._require(
            "propensity", (propensities >= 1e-100) & (propensities <= 1), "above 0 and at most 1"
        )
        return Logged(items, positions.astype(np.int64), rewards, propensities)

    def targets(self) -> Floats:
        targets = self._numbers("target")
        self._require("target", (targets >= 0) & (targets <= 1), "a chance from 0 to 1")
        return targets

    def _check(self, record: Record) -> None:
        """Raises `BadInput` as a table of this one row would."""
        alone = copy(self)
        alone._rows, alone._cells = [], {}
        alone._add(0, record)
        alone.logged()

    def _add(self, number: int, record: Record) -> None:
        headers = by_folded(tuple(record))
        self._rows.append(number)
        for field, name in self._names.items():
            if header := headers.get(fold(name)):
                self._cells.setdefault(field, []).append(record[header])

    def _numbers(self, field: str) -> Floats:
        numbers: Floats = np.array([*map(as_number, self._column(field))], dtype=float)
        self._require(field, np.isfinite(numbers), "a number such as 1 or 0.25")
        return numbers

    def _column(self, field: str) -> list[object]:
        if field not in self._cells:
            header, name = self._file.header, self._names[field]
            remedy = f"--column {field}=NAME" if header and header.names[1:] else "--separator"
            raise BadInput(f"{self._path} has no column {name!r}, only {header}: see {remedy}")
        return self._cells[field]

    def _require(self, field: str, valid: np.ndarray, wanted: str) -> None:
        if not valid.all():
            first = int(valid.argmin())
            where, value = f"row {self._rows[first]:,} of {self._path}", self._cells[field][first]
            raise BadInput(f"{where}: {self._names[field]} is {value!r}, not {wanted}")
