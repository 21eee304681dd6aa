"""What every format is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from clickloop.events import Message
from clickloop.state.edits import ItemEdit


class Mapping(NamedTuple):
    slot: str | None = None  # for impressions that name none
    category_field: str | None = None


# A record's events and item descriptions; none for a record that is of no interest. Raises
# `BadInput`, or one of `events.UNDECODABLE`, for a malformed record.
Translate = Callable[[bytes], Sequence[Message | ItemEdit]]
