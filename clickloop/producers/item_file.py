"""Read catalogue edits from a table or from JSON Lines."""

from pathlib import Path

import msgspec

from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE
from clickloop.mapping import Mapping
from clickloop.producers.cells import Record, as_flag, as_id, as_number, find
from clickloop.producers.record_file import RecordFile
from clickloop.state.edits import ItemEdit

_ITEM = ("item", "item_id", "product_id", "sku", "id")


def read_items(path: Path, mapping: Mapping) -> list[ItemEdit]:
    """All of them or, if one is wrong, none: raises `BadInput` with its line."""
    columns = {*mapping.names("item", _ITEM), "category", "active", "value"}
    records, edits = RecordFile(path, columns, mapping, least=1), []
    unseen = set(mapping.columns.values())
    for number, record in records:
        try:
            if isinstance(record, BadInput):
                raise record
            row = msgspec.json.decode(record, type=Record) if isinstance(record, bytes) else record
            edits.append(_edit(row, mapping))
            unseen = {name for name in unseen if find(row, [name]) is None}
        except UnicodeError:
            raise BadInput(f"{records.unit} {number:,} of {path} needs --encoding") from None
        except (BadInput, *UNDECODABLE) as error:
            raise BadInput(f"{records.unit} {number:,} of {path}: {error}") from None
    if not edits:
        raise BadInput(f"{path} holds no item")
    if unseen:
        raise BadInput(f"{path} has nothing in a column {min(unseen)!r}; see --column")
    return edits


def _edit(row: Record, mapping: Mapping) -> ItemEdit:
    item = as_id(find(row, mapping.names("item", _ITEM)), "item")
    if item is None:
        raise BadInput("there is no `item`; name its column with --column item=NAME")
    active, value = find(row, ["active"]), find(row, mapping.names("value", ("value",)))
    if value is not None and as_number(value) is None:
        raise BadInput(f"`value` is not a plain number: {str(value)[:40]!r}")
    fields = {
        "item": item,
        "category": as_id(find(row, mapping.names("category", ("category",))), "category"),
        "active": None if active is None else as_flag(active, "active"),
        "value": as_number(value),
    }
    return msgspec.convert(fields, ItemEdit)
