"""Rows of delimited text, under a header that may have a title above it."""

import csv
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from clickloop.errors import BadInput
from clickloop.producers.cells import Record, fold
from clickloop.producers.totals import LABELS, Footer, has_only_figures

SEPARATORS = ",;\t"
CELL_LENGTH = 1024 * 1024  # also bounds what a stray quote can swallow
_NULLS = {"NULL": "", "\\N": ""}


class Header(NamedTuple):
    names: list[str]
    separator: str
    line: int
    known: int  # how many of the names were looked for

    def __str__(self) -> str:
        return ", ".join(map(repr, self.names[:12])) + ", ..." * (len(self.names) > 12)


def find_header(head: Sequence[str], wanted: Collection[str], separator: str | None) -> Header:
    """The line, and the separator, with the most `wanted` names; else the first of the widest."""
    csv.field_size_limit(CELL_LENGTH)
    folded = {fold(name) for name in wanted}
    candidates = [Header([], ",", 0, 0)]
    for number, line in enumerate(head, 1):
        for each in separator or SEPARATORS:
            cells = next(
                csv.reader([line[:CELL_LENGTH]], delimiter=each, skipinitialspace=True), ()
            )
            names = [cell.strip() for cell in cells]
            known = len(folded.intersection(map(fold, names)))
            candidates.append(Header(names, each, number, known))
    header = max(candidates, key=lambda each: (each.known, sum(map(bool, each.names))))
    for name, count in Counter(map(fold, header.names)).items():
        if count > 1 and name in folded and header.known > 1:
            raise BadInput(f"the header has {count} columns named {name!r}; rename all but one")
    return header


def rows(lines: Iterable[str], header: Header) -> Iterator[tuple[int, Record | BadInput]]:
    """Each row with its line number, less empty rows, code fences and repeats of the header.

    The last comes as a `Footer` if it looks like a row of totals.
    """
    width, names = len(header.names), header.names
    footer: Footer | None = None  # held back until it is known to be the last
    row: Record | BadInput
    for number, cells in _split(iter(lines), header):
        first = None
        if isinstance(cells, BadInput):
            row = cells
        elif len(cells) > width and any(cells[width:]):
            row = BadInput(f"the row has more cells than the header's {width}")
        elif (first := next(filter(None, cells), None)) in (None, "```") or cells == names:
            continue
        else:
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            row = dict(zip(names, map(_NULLS.get, cells, cells), strict=False))
        if footer:
            yield footer.line, dict(footer)
            footer = None
        if first in LABELS and isinstance(row, dict) and has_only_figures(row.values(), first):
            footer = Footer(number, row)
        else:
            yield number, row
    if footer:
        yield footer.line, footer


def _split(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str] | BadInput]]:
    """A stray quote costs only its own line: those that it swallowed are read again."""
    taken: list[str] = []
    again: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    number = header.line + 1
    for _ in range(header.line):
        next(lines)
    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=header.separator, skipinitialspace=True, strict=True
            ):
                yield number, [*map(str.strip, cells)]
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            yield number, BadInput("the row has a stray quote, or a cell that is too long")
            number += 1
            again.extendleft(reversed(taken[1:]))
            taken.clear()
