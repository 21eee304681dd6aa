"""Timestamps in the usual spellings and epoch units."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from clickloop.errors import BadInput
from clickloop.mapping import DateOrder, Mapping
from clickloop.producers.cells import NUMBERS, as_number

_LAST_SECOND = 10**11  # the year 5138; as milliseconds, 1973
_EXCEL_EPOCH = datetime(1899, 12, 30)
_EXCEL_DAYS = range(36_526, 54_789)  # the years 2000 to 2049
_LONGEST = 200
_HOURS_KEPT = 20_000
_NO_DATE = datetime.min  # stands in for missing parts, so that a time without a date is refused

_COMPACT_DATE = re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
_EPOCH_TIME = re.compile(r"-?\d+([.,]\d+)?|\d\.\d{9,}[eE]\+?\d+")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+?\d+")
_PAST_THE_HOUR = re.compile(r"[^:]*[ T]\d\d?(:([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,6}))?)?)(?![\d:.,])")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?) ?([/.-]) ?(\d\d?) ?\2 ?\d{2,4}")
# dateutil takes GMT+1 for an hour behind, as POSIX does. Browsers mean an hour ahead.
_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-]\d)|\(.*\)$")


class AmbiguousTime(BadInput):
    """It can be read in two ways, and so can all the others like it."""


class UnknownDateOrder(AmbiguousTime):
    """A date such as 01/02/2024, and no setting that says which comes first."""

    def __init__(self, text: str, evident: DateOrder | None) -> None:
        super().__init__(
            f"the date {text[:40]!r} needs --date-order dmy (day first) or mdy (month first)"
        )
        self.evident = evident  # where this date fits only one order


class Times:
    def __init__(self, mapping: Mapping) -> None:
        self._format, self._order = mapping.time_format, mapping.date_order
        self._zone = UTC if mapping.time_zone == "UTC" else ZoneInfo(mapping.time_zone)
        seasons = (datetime(date.today().year, month, 1, tzinfo=self._zone) for month in (1, 7))
        self._zone_names = {each.tzname() for each in seasons}
        self._counts_seconds = False  # a number has been seen that is no spreadsheet's day
        self._parse_hour = lru_cache(maxsize=_HOURS_KEPT)(self._parse_words)

    def seconds(self, value: object) -> float | None:
        """Since the epoch. Raises `BadInput`."""
        if value is None or value == "":
            return None
        try:
            moment = self._read(value)
            if not isinstance(moment, datetime):
                return moment
            return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
        except (ValueError, ArithmeticError, TypeError):
            wanted = f"of the form {self._format}" if self._format else "in a known form"
            raise BadInput(
                f"the time is not {wanted} (see --time-format): {str(value)[:40]!r}"
            ) from None

    def _read(self, value: object) -> datetime | float:
        if isinstance(value, str) and not self._format:
            return self._parse(value.strip()[:_LONGEST])
        if isinstance(value, datetime):
            return value
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day)
        if self._format == "excel":
            return _EXCEL_EPOCH + timedelta(seconds=round(86_400 * _number(value), 3))
        if self._format == "epoch":
            return _from_epoch(_number(value))
        if self._format:
            return datetime.strptime(str(value).strip(), self._format)
        if isinstance(value, int) and 2 * 10**7 < value < 21 * 10**6:
            return self._parse(str(value))  # 20240213 is a date either way
        if type(value) in NUMBERS:
            return self._count(value if isinstance(value, int) else _number(value))
        raise TypeError

    def _parse(self, text: str) -> datetime | float:
        if text[4:5] != "-" and _EPOCH_TIME.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
            return self._count(int(text) if text.isdigit() else float(text.replace(",", ".")))
        if not text.isdigit():
            try:
                return datetime.fromisoformat(text.replace(" UTC", "Z"))
            except ValueError:
                pass
        if _ROUNDED.fullmatch(text):
            raise BadInput(f"a spreadsheet has rounded the time; export it as text: {text!r}")
        # dateutil takes longer than all the rest of a row, so it is asked once for each hour.
        if past := _PAST_THE_HOUR.match(text):
            with suppress(BadInput):  # to be raised below, with the text as it was written
                hour = self._parse_hour(f"{text[: past.start(1)]}:00:00{text[past.end() :]}")
                micros = int((past[4] or "").ljust(6, "0"))
                return hour.replace(
                    minute=int(past[2]), second=int(past[3] or 0), microsecond=micros
                )
        return self._parse_words(text)

    def _parse_words(self, text: str) -> datetime:
        from dateutil import parser  # slow to import, and most files never need it

        day_first = self._is_day_first(text)
        text = _BEFORE_OFFSET.sub("", text)
        moment = parser.parse(text, default=_NO_DATE, dayfirst=day_first, tzinfos=self._zone_of)
        if moment.year == _NO_DATE.year:
            raise ValueError
        return moment

    def _count(self, count: float) -> float:
        if not self._counts_seconds and int(count) in _EXCEL_DAYS:
            raise AmbiguousTime(
                f"the time {count} needs --time-format excel (a spreadsheet's days) or epoch"
            )
        self._counts_seconds = True
        return _from_epoch(count)

    def _is_day_first(self, text: str) -> bool:
        if not (match := _DAY_AND_MONTH.search(text)):
            return False
        first, second = int(match[1]), int(match[3])
        evident: DateOrder | None = "dmy" if first > 12 else "mdy" if second > 12 else None
        order = self._order or ("dmy" if match[2] == "." else None)  # dots are European
        if order is None:
            raise UnknownDateOrder(text, evident)
        if evident not in (None, order):
            raise BadInput(f"the date is not in the order {order} (see --date-order): {text!r}")
        return order == "dmy"

    def _zone_of(self, name: str | None, offset: int | None) -> tzinfo:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name and name not in self._zone_names:  # IST and CST are each several zones
            raise BadInput(f"the time zone {name} needs its full name, as --time-zone Asia/Tokyo")
        return self._zone


def _number(value: object) -> float:
    if (number := as_number(value)) is None:
        raise ValueError
    return number


def _from_epoch(count: float) -> float:
    """Seconds, milliseconds, microseconds or nanoseconds: only one gives a plausible year."""
    for per_second in 1, 10**3, 10**6, 10**9:
        if count < _LAST_SECOND * per_second:
            return count / per_second
    raise ValueError
