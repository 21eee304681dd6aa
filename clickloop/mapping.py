"""The `[mapping]` table: how a company's own records are read as events."""

import codecs
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct

from clickloop import limits

ANY_LIST = "*"

Field = Literal[
    "type",
    "user",
    "item",
    "items",
    "slot",
    "ts",
    "id",
    "decision",
    "category",
    "position",
    "value",
    "clicked",
    "ordered",
    "propensity",
]
Meaning = Literal["impression", "click", "order", "ignore"]
DateOrder = Literal["dmy", "mdy"]
_Name = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH)]


class Mapping(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A column may also be a dotted path into a JSON record, such as `properties.placement`."""

    slot: _Name | None = None  # of impressions that name none
    category_field: _Name | None = None
    events: dict[_Name, Meaning] = {}  # own event names, beside the format's
    user: tuple[_Name, ...] | _Name = ()  # columns, of which the first with a value is the user
    slots: dict[_Name, _Name] = {}  # the slot of each named list; `ANY_LIST` for all the others
    columns: dict[Field, _Name] = {}
    repeat_seconds: Annotated[float, Meta(ge=0, le=600)] = 5.0  # for trackers; 0 merges nothing

    time_format: _Name | None = None  # for strptime, "epoch" or "excel"
    date_order: DateOrder | None = None
    time_zone: str = "UTC"  # of times without an offset
    separator: Annotated[str, Meta(pattern=r'^[^"\r\n]\Z')] | None = None
    encoding: str | None = None  # of files that are not Unicode

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.time_zone)
        except (LookupError, ValueError, OSError):
            raise ValueError(f"{self.time_zone!r} is no time zone such as Europe/Paris") from None
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is no text encoding such as cp1252") from None

    def names(self, field: Field, usual: tuple[str, ...]) -> tuple[str, ...]:
        """Where to look for a field: where the mapping says, else in the `usual` places."""
        if field == "user" and self.user:
            listed = self.user.split(",") if isinstance(self.user, str) else self.user
            return tuple(name.strip() for name in listed)
        if field == "category" and self.category_field:
            return (self.category_field,)
        return (self.columns[field],) if field in self.columns else usual

    def slot_of(self, named: str | None, is_impression: bool) -> str | None:
        """An outcome that names no list stays free to match any slot."""
        if named is None:
            return (self.slot or self.slots.get(ANY_LIST)) if is_impression else None
        return self.slots.get(named) or self.slots.get(ANY_LIST) or named
