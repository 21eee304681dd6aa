"""What a format is."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from clickloop.errors import BadInput
from clickloop.events import Message
from clickloop.mapping import Mapping
from clickloop.producers.cells import Record, fold
from clickloop.state.edits import ItemEdit

# A record's events and item descriptions. Raises `BadInput` for a malformed record.
Read = Callable[[Record], Sequence[Message | ItemEdit]]

PLACE = "\0place"  # the key under which a table's row says where it stands; no header has it
_decode_object = msgspec.json.Decoder(Record).decode
_Value = TypeVar("_Value")


class Ignored(list[Message]):
    """No events, from a record that is of no interest, such as a page view."""

    def __init__(self, name: str) -> None:
        self.name = name


def json_object(data: bytes) -> Record:
    try:
        return _decode_object(data)
    except msgspec.DecodeError:
        with suppress(ValueError):  # Python and pandas write NaN, which JSON does not have
            if isinstance(record := json.loads(data, parse_constant=_none), dict):
                return record
        raise


def _none(_: str) -> None:
    return None


class Format(NamedTuple):
    reader: Callable[[Mapping, set[str]], Read]  # it adds the names that it meets to the set
    columns: tuple[str, ...]  # by which a table's header is told from its title
    parse: Callable[[bytes], Record] = json_object
    files_only: bool = False


def by_name(*tables: dict[str, _Value]) -> dict[str, _Value]:
    """To be looked up by `fold`. Later tables override earlier ones."""
    return {fold(name): value for table in tables for name, value in table.items()}


def missing(field: str, names: Sequence[str]) -> BadInput:
    listed = " or ".join(f"`{name}`" for name in names)
    return BadInput(f"the record has no {listed}; see --format, or --column {field}=NAME")
