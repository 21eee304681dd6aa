"""A history in about eight bytes an entry, as most users are idle and this is all they cost.

Three bytes give the unit of time and two widths. The rest is one little-endian number that holds,
from its low end and for each entry in order: the width of the time since the entry before, that
time, whether it was clicked, its tag, its position, and its item's number.
"""

from collections.abc import Mapping, Sequence

from clickloop.clock import MILLISECOND
from clickloop.models.history import TAG_BITS, Entry, History

_UNITS = (1, MILLISECOND)
_WIDTH_BITS = 6


def squeeze(history: History, numbers: Mapping[str, int]) -> bytes:
    """`numbers` has every item of the history."""
    entries = [(each, 1) for each in history.clicked] + [(each, 0) for each in history.skipped]
    entries.sort()
    is_coarse = not any(entry[0] % MILLISECOND for entry, _ in entries)
    position_bits = max((-entry[1] for entry, _ in entries), default=0).bit_length()
    number_bits = max((numbers[entry[2]] for entry, _ in entries), default=0).bit_length()
    fixed_bits, unit = 1 + TAG_BITS + position_bits + number_bits, _UNITS[is_coarse]
    code = filled = before = 0
    for (ts, height, item, tag), is_clicked in entries:
        gap, before = (ts - before) // unit, ts
        width = gap.bit_length()
        fixed = ((numbers[item] << position_bits | -height) << TAG_BITS | tag) << 1 | is_clicked
        code |= ((fixed << width | gap) << _WIDTH_BITS | width) << filled
        filled += _WIDTH_BITS + width + fixed_bits
    code |= 1 << filled  # marks the end, as an entry can be all zeros
    head = bytes([is_coarse, position_bits, number_bits])
    return head + code.to_bytes(filled // 8 + 1, "little")


def expand(squeezed: bytes, names: Sequence[str]) -> History:
    """`names` gives each number's item."""
    is_coarse, position_bits, number_bits = squeezed[:3]
    fixed_bits, unit = 1 + TAG_BITS + position_bits + number_bits, _UNITS[is_coarse]
    number_at, fixed_mask = fixed_bits - number_bits, _mask(fixed_bits)
    width_mask, tag_mask, position_mask = _mask(_WIDTH_BITS), _mask(TAG_BITS), _mask(position_bits)
    code, ts = int.from_bytes(squeezed[3:], "little"), 0
    sequences: tuple[list[Entry], list[Entry]] = [], []
    while code > 1:
        width = code & width_mask
        code >>= _WIDTH_BITS
        ts += (code & (1 << width) - 1) * unit
        fixed = code >> width & fixed_mask
        code >>= width + fixed_bits
        height = -(fixed >> 1 + TAG_BITS & position_mask)
        sequences[fixed & 1].append((ts, height, names[fixed >> number_at], fixed >> 1 & tag_mask))
    return History(clicked=sequences[1], skipped=sequences[0])


def _mask(bits: int) -> int:
    return (1 << bits) - 1
