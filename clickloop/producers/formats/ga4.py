"""Google Analytics 4, as exported to BigQuery."""

from typing import Any

from clickloop.producers.cells import Record, as_list, find
from clickloop.producers.formats.tracker import Listing, Tracker

NOT_SET = "(not set)"
VALUES = tuple(f"value.{kind}_value" for kind in ("string", "int", "double", "float"))
LISTS = ("item_list_id", "item_list_name")
PRODUCTS = Listing(
    entries=("items",),
    item=("item_id", "item_name"),
    slot=LISTS,
    category=("item_category",),
    position=("item_list_index",),
)
PROMOTIONS = Listing(
    entries=("items",), item=("promotion_id", "promotion_name"), slot=("creative_slot", *LISTS)
)


def _parameters(record: Record) -> Record:
    listed = _objects(find(record, ("event_params",)))
    return _set_only({str(find(each, ("key",))): find(each, VALUES) for each in listed})


def _tidy(record: Record) -> Record:
    items = find(record, ("items",))
    return record if items is None else record | {"items": [*map(_set_only, _objects(items))]}


def _objects(value: Any) -> list[Record]:
    return [each for each in as_list(value) if isinstance(each, dict)]


def _set_only(record: Record) -> Record:
    return {key: value for key, value in record.items() if value != NOT_SET}


FORMAT = Tracker(
    events={
        "view_item_list": ("impression", PRODUCTS),
        "select_item": ("click", PRODUCTS),
        "purchase": ("order", PRODUCTS),
        "view_promotion": ("impression", PROMOTIONS),
        "select_promotion": ("click", PROMOTIONS),
    },
    details=_parameters,
    name=("event_name",),
    user=("user_pseudo_id", "user_id"),
    ts=("event_timestamp",),
    value=("ecommerce.purchase_revenue", "value"),
    tidy=_tidy,
).format()
