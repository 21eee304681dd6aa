"""Read names and values as people and exports spell them."""

import ast
import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec

from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE

Record = dict[str, Any]  # a JSON object, or a row by its headers
NUMBERS = int, float, Decimal

_NAME_LENGTH, _KEYS_LENGTH = 300, 50_000  # records come from outside, and their names are cached
_CACHE_BYTES = 16_000_000
_LITERAL_LENGTH = 100_000  # Python's parser needs a hundred times as much memory
_WORD_BREAKS = re.compile(r"(?<=.)[\s_.-]")  # not a leading one: `_id` is not `id`
_DECIMAL_COMMA = re.compile(r"-?(?![1-9]\d{0,2},\d{3}\Z)\d*,\d+(?:[eE][-+]?\d+)?")  # not 1,234
# 1,234.5 or 1.234,5 or 1 234, but neither 1,234 nor 1.234
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?![.,]\d{3}\Z)([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_LIST_SEPARATORS = re.compile(r"[,;|]")
_TRUTH = dict.fromkeys(("true", "t", "yes", "y"), 1.0) | dict.fromkeys(
    ("false", "f", "no", "n"), 0.0
)
_Layout = TypeVar("_Layout")


def fold(name: str) -> str:
    """The same for `anonymousId`, `anonymous_id` and `Anonymous ID`."""
    return _folded(name[:_NAME_LENGTH])


@lru_cache(maxsize=10_000)
def _folded(name: str) -> str:
    return _WORD_BREAKS.sub("", unicodedata.normalize("NFKC", name).strip()).casefold()


def cached_by_keys(work: Callable[..., _Layout]) -> Callable[..., _Layout]:
    """Caches a function whose last argument is a record's keys, and starts afresh when full.

    Clients choose the keys, so the bound is on their size and not on their number.
    """
    held = 0

    @cache
    def cached(*arguments: Any) -> _Layout:
        nonlocal held
        layout, keys = work(*arguments), arguments[-1]
        size = 2_000 + 150 * len(keys) + 4 * sum(map(len, keys))  # roughly, in bytes
        if (held := held + size) > _CACHE_BYTES:
            cached.cache_clear()
            held = size
        return layout

    return cached


@cached_by_keys
def by_folded(keys: tuple[str, ...]) -> dict[str, str]:
    if sum(map(len, keys)) > _KEYS_LENGTH:
        raise BadInput(f"the record's field names have more than {_KEYS_LENGTH:,} characters")
    return {fold(key): key for key in reversed(keys)}


def nested(value: Any) -> Any:
    """Warehouses export objects and lists as JSON text, and pandas as Python's."""
    if not (isinstance(value, str) and value.startswith(("{", "["))):
        return value
    try:
        return msgspec.json.decode(value.encode())
    except UNDECODABLE:
        try:
            return msgspec.to_builtins(ast.literal_eval(value[:_LITERAL_LENGTH]), str_keys=True)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise BadInput(f"a cell is not whole JSON: {value[:40]!r}") from None


def as_list(value: Any) -> list[Any]:
    """A list, the text of one, or ids between commas, semicolons or bars."""
    if isinstance(value, str) and isinstance(value := nested(value), str):
        return [each for part in _LIST_SEPARATORS.split(value) if (each := part.strip())]
    return value if isinstance(value, list) else [] if value is None else [value]


def as_objects(value: Any) -> list[Record]:
    return [each for each in as_list(value) if isinstance(each, dict)]


def as_id(value: Any, field: str) -> str | None:
    """Raises `UnicodeError` for text that was read with bytes of another encoding in it."""
    if value is None:
        return None
    if isinstance(value, str):
        return value if value and (value.isascii() or value.encode()) else None
    if type(value) is int:
        return str(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, float) and abs(value) >= 2**53:
        raise BadInput(f"`{field}` has lost digits as a float; export it as text: {value}")
    if type(value) in NUMBERS and value % 1 == 0:  # integers with gaps are often saved as floats
        return str(int(value))
    raise BadInput(f"`{field}` is neither text nor a whole number: {str(value)[:40]}")


def as_category(value: Any) -> str | None:
    """Of several, the first."""
    if not isinstance(value, list):
        return as_id(value, "category")
    return next(filter(None, (as_id(each, "category") for each in value)), None)


def as_number(value: Any) -> float | None:
    """None for what is not plainly a finite number. `yes` and `true` are 1."""
    if value is None or value == "":
        return None
    if isinstance(value, str) and not value.isdecimal():
        text = unicodedata.normalize("NFKC", value).strip().lower()
        if grouped := _THOUSANDS.fullmatch(text):
            text = text.replace(grouped[1], "")
        value = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else _TRUTH.get(text, text)
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_position(value: Any) -> int | None:
    """None for anything else: trackers also put words and -1 there."""
    number = as_number(value)
    return int(number) if number is not None and number >= 0 and number % 1 == 0 else None


def as_flag(value: Any, field: str) -> bool:
    number = 0 if value is None or value == "" else as_number(value)
    if number not in (0, 1):
        raise BadInput(f"`{field}` is not 1, 0, true, false, yes or no: {str(value)[:40]!r}")
    return number == 1
