"""A spreadsheet's last row of sums. `Total` is also a brand, so a label alone proves nothing."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from clickloop.producers.cells import Record, as_number

LABELS = {
    spelling + colon
    for label in (
        *("Total", "Totals", "Grand total", "Subtotal", "Sum", "Summe", "Gesamt"),
        *("Gesamtergebnis", "Total général", "Total general", "Totale", "Totaal", "合計", "总计"),
    )
    for spelling in (label, label.title(), label.upper())
    for colon in ("", ":")
}
_FIGURE = re.compile(r"\W*(\d[\d.,'\s]*\W*)?")  # as 1,234.50 or 12 %; or nothing


class Footer(dict[str, Any]):
    """A table's last row, with one of the `LABELS` and only figures. It may still be data."""

    def __init__(self, line: int, row: Record) -> None:
        super().__init__(row)
        self.line = line
        self._figures = {name: cell for name, cell in row.items() if any(map(str.isdigit, cell))}

    def is_sum_of(self, rows: Iterable[Record]) -> bool:
        """Each figure must be its column's sum, and one must be more than a copy of one cell."""
        sums = dict.fromkeys(self._figures, 0.0)
        terms: Counter[str] = Counter()
        for row in rows:
            for name in sums:
                if number := as_number(row[name]):
                    sums[name] += number
                    terms[name] += 1
        return max(terms.values(), default=0) > 1 and all(
            (figure := as_number(cell)) is not None and math.isclose(figure, sums[name])
            for name, cell in self._figures.items()
        )


def has_only_figures(cells: Iterable[str], label: str) -> bool:
    return all(cell == label or _FIGURE.fullmatch(cell) for cell in cells)
