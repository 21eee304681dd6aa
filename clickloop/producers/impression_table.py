"""Read logged impressions, with their rewards and propensities, from a CSV file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from clickloop.errors import BadInput
from clickloop.models.off_policy import Floats, Logged

FIELDS = ("item", "position", "reward", "propensity", "target")
_SEPARATORS = "\t;,"  # the first that splits the header
_TRUTH = {"true": "1", "false": "0"}
_ROW = "\0row"  # no header has this name


class ImpressionTable:
    """`columns` gives the header of each field that does not go by its own name."""

    def __init__(self, path: Path, columns: Mapping[str, str], separator: str | None) -> None:
        self._path, self._columns = path, columns
        if not path.is_file():
            raise BadInput(f"there is no file {path}")
        try:
            for each in separator or _SEPARATORS:
                cells = pl.read_csv(path, separator=each, infer_schema=False, glob=False)
                if cells.width > 1:
                    break
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"cannot read {path} as UTF-8 CSV with a header: {cause}") from None
        self._headers = {header.strip().casefold(): header for header in cells.columns}
        cells = cells.select(pl.nth(range(cells.width)).str.strip_chars().fill_null(""))
        filled = cells.select(pl.any_horizontal(pl.all() != "")).to_series()
        self._cells = cells.with_row_index(_ROW, offset=2).filter(filled)
        if self._cells.is_empty():
            raise BadInput(f"{path} has no impressions")

    def has(self, field: str) -> bool:
        return field in self._columns or field in self._headers

    def logged(self) -> Logged:
        items = self._column("item")
        self._require("item", (items != "").to_numpy(), "an item")
        positions = self._numbers("position") if self.has("position") else np.zeros(len(items))
        rewards, propensities = self._numbers("reward"), self._numbers("propensity")
        self._require("position", (positions % 1 == 0) & (abs(positions) < 1e9), "a position")
        self._require("reward", rewards >= 0, "a reward of 0 or more")
        self._require(
            "propensity", (propensities >= 1e-100) & (propensities <= 1), "above 0 and at most 1"
        )
        return Logged(
            items.to_numpy().astype(str), positions.astype(np.int64), rewards, propensities
        )

    def targets(self) -> Floats:
        targets = self._numbers("target")
        self._require("target", (targets >= 0) & (targets <= 1), "a chance from 0 to 1")
        return targets

    def _numbers(self, field: str) -> Floats:
        written = self._column(field).str.to_lowercase().replace(_TRUTH)
        numbers: Floats = written.cast(pl.Float64, strict=False).to_numpy()
        self._require(field, np.isfinite(numbers), "a number such as 1 or 0.25")
        return numbers

    def _column(self, field: str) -> pl.Series:
        name = self._columns.get(field, field)
        header = self._headers.get(name.strip().casefold())
        if header is None:
            found = ", ".join(map(repr, list(self._headers.values())[:12]))
            remedy = "--separator" if len(self._headers) == 1 else f"--column {field}=NAME"
            raise BadInput(f"{self._path} has no column {name!r}, only {found}: see {remedy}")
        return self._cells[header]

    def _require(self, field: str, valid: np.ndarray, wanted: str) -> None:
        if not valid.all():
            first, column = int(valid.argmin()), self._column(field)
            where = f"row {self._cells[_ROW][first]:,} of {self._path}"
            raise BadInput(f"{where}: {column.name.strip()} is {column[first]!r}, not {wanted}")
