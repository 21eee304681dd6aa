"""Read catalogue edits from a table or from JSON Lines."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE
from clickloop.mapping import Mapping
from clickloop.producers.cells import Record, as_flag, as_id, as_number
from clickloop.producers.finder import Finder
from clickloop.producers.formats.base import json_object
from clickloop.producers.record_file import RecordFile
from clickloop.producers.totals import Footer
from clickloop.state.edits import ItemEdit

_ITEM = ("item", "item_id", "product_id", "sku", "id")


def read_items(
    path: Path, mapping: Mapping, tell: Callable[[str], object] = lambda note: None
) -> list[ItemEdit]:
    """All of them or, if one is wrong, none: raises `BadInput` with its line."""
    names = mapping.names
    find_fields = Finder(
        names("item", _ITEM),
        names("category", ("category",)),
        ("active",),
        names("value", ("value",)),
    )

    def read(row: Record) -> ItemEdit:
        return _edit(*find_fields(row))

    columns = [name for paths in find_fields.fields for name in paths]
    records, edits = RecordFile(path, columns, mapping, least=1), []
    for number, record in records:
        try:
            if isinstance(record, BadInput):
                raise record
            if not (isinstance(record, Footer) and records.is_totals(record, read)):
                edits.append(read(json_object(record) if isinstance(record, bytes) else record))
        except UnicodeError:
            raise BadInput(f"{records.unit} {number:,} of {path} needs --encoding") from None
        except (BadInput, *UNDECODABLE) as error:
            raise BadInput(f"{records.unit} {number:,} of {path}: {error}") from None
    for note in records.notes:
        tell(note)
    if not edits:
        raise BadInput(f"{path} holds no item")
    if unmet := set(mapping.columns.values()) - find_fields.met:
        raise BadInput(f"{path} has no item, category or value in {min(unmet)!r}; see --column")
    return edits


def _edit(item: Any, category: Any, active: Any, value: Any) -> ItemEdit:
    if (item := as_id(item, "item")) is None:
        raise BadInput("there is no `item`; name its column with --column item=NAME")
    if (number := as_number(value)) is None and value is not None:
        raise BadInput(f"`value` is not a plain number: {str(value)[:40]!r}")
    fields = {
        "item": item,
        "category": as_id(category, "category"),
        "active": None if active is None else as_flag(active, "active"),
        "value": number,
    }
    try:
        return msgspec.convert(fields, ItemEdit)
    except msgspec.ValidationError as error:
        raise BadInput(str(error)) from None
