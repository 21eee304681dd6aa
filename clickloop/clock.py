"""Every time and span in clickloop is a whole number of microseconds."""

import re
import time
from typing import Self

MILLISECOND = 1_000
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": MILLISECOND}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|[smhd])")


def now() -> int:
    """The wall clock, since the epoch."""
    return time.time_ns() // 1_000


class Duration(int):
    """A span that people write as `250ms`, `45s`, `30m`, `12h` or `7d`."""

    @classmethod
    def parse(cls, text: object) -> Self:
        match = _DURATION.fullmatch(str(text).strip())
        if match is None:
            raise ValueError(f'{text!r} is not a duration such as "45s", "30m", "12h" or "7d"')
        return cls(round(float(match[1]) * _UNITS[match[2]]))

    def __str__(self) -> str:
        for name, unit in _UNITS.items():
            if self % unit == 0:
                return f"{self // unit}{name}"
        return f"{self / MILLISECOND}ms"
