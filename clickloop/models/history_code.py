"""A history in about seven bytes an entry, as most users are idle and this is all they cost.

It is one little-endian number. From its low end, it holds a head, a start time, and the entries
in order. An entry is: whether its gap is long, whether it was clicked, its tag, its position, its
item's number, and its gap, which is the time since the entry before. Gaps have one of two widths,
as those within a visit are much shorter than those between visits.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from math import gcd

from clickloop.clock import MILLISECOND, SECOND
from clickloop.models.history import TAG_BITS, Entry, History

_UNITS = (1, MILLISECOND, SECOND)
_HEAD_WIDTHS = (2, 5, 5, 6, 6, 6)  # of the arguments of `_Layout`
*_HEAD_AT, _START_AT = accumulate(_HEAD_WIDTHS, initial=0)
_IS_LONG, _IS_CLICKED = 1, 2
_TAG_AT, _POSITION_AT = 2, 2 + TAG_BITS


class _Layout:
    """What a head says: the unit of time, and how many bits each part has."""

    def __init__(
        self, unit: int, position: int, number: int, short: int, long: int, start: int
    ) -> None:
        self.unit = _UNITS[unit]
        self.short_bits = short
        self.start_mask, self.entries_at = _mask(start), _START_AT + start
        self.position_mask = _mask(position)
        self.number_at, self.number_mask = _POSITION_AT + position, _mask(number)
        self.gap_at = self.number_at + number
        self.sizes = self.gap_at + short, self.gap_at + long  # of an entry
        self.masks = [_mask(size) for size in self.sizes]


def squeeze(history: History, numbers: Mapping[str, int]) -> bytes:
    """`numbers` has every item of the history."""
    marked = [(*each, _IS_CLICKED) for each in history.clicked]
    marked = sorted(marked + [(*each, 0) for each in history.skipped])
    if not marked:
        return b""
    times, heights, items, _, _ = zip(*marked, strict=True)
    divisor = gcd(*times)
    unit = max(unit for unit in _UNITS if not divisor % unit)
    gaps = [(later - earlier) // unit for earlier, later in pairwise(times)]
    short, long = _gap_widths(gaps)
    start, first_gap = divmod(times[0] // unit, 1 << short)
    position, number = min(heights).bit_length(), max(map(numbers.__getitem__, items)).bit_length()
    widths = _UNITS.index(unit), position, number, short, long, start.bit_length()
    head = sum(value << at for value, at in zip(widths, _HEAD_AT, strict=True))

    layout = _layout(head)
    code: int = start << _START_AT | head
    filled = layout.entries_at
    for (_, height, item, tag, clicked), gap in zip(marked, [first_gap, *gaps], strict=True):
        is_long = _IS_LONG if gap >> short else 0
        entry = gap << layout.gap_at | numbers[item] << layout.number_at | -height << _POSITION_AT
        code |= (entry | tag << _TAG_AT | clicked | is_long) << filled
        filled += layout.sizes[is_long]
    code |= 1 << filled  # marks the end, as an entry can be all zeros
    return code.to_bytes(filled // 8 + 1, "little")


def expand(squeezed: bytes, names: Sequence[str]) -> History:
    """`names` gives each number's item."""
    code, tag_mask = int.from_bytes(squeezed, "little"), _mask(TAG_BITS)
    layout = _layout(code & _mask(_START_AT))
    ts = ((code >> _START_AT & layout.start_mask) << layout.short_bits) * layout.unit
    code >>= layout.entries_at
    clicked: list[Entry] = []
    skipped: list[Entry] = []
    while code > 1:
        is_long = code & _IS_LONG
        entry = code & layout.masks[is_long]
        code >>= layout.sizes[is_long]
        ts += (entry >> layout.gap_at) * layout.unit
        height = -(entry >> _POSITION_AT & layout.position_mask) if layout.position_mask else 0
        item = names[entry >> layout.number_at & layout.number_mask]
        sequence = clicked if entry & _IS_CLICKED else skipped
        sequence.append((ts, height, item, entry >> _TAG_AT & tag_mask))
    return History(clicked, skipped)


@lru_cache(maxsize=4_096)
def _layout(head: int) -> _Layout:
    return _Layout(*(head >> at & _mask(n) for at, n in zip(_HEAD_AT, _HEAD_WIDTHS, strict=True)))


def _gap_widths(gaps: list[int]) -> tuple[int, int]:
    """The short and the long one, such that these gaps take the fewest bits."""
    widths = sorted(map(int.bit_length, gaps)) or [0]
    longest = widths[-1]
    _, short = max((count * (longest - width), width) for count, width in enumerate(widths, 1))
    return short, longest


def _mask(bits: int) -> int:
    return (1 << bits) - 1
