"""Google Analytics 4, as exported to BigQuery."""

from clickloop.producers.cells import Record, as_objects
from clickloop.producers.finder import find
from clickloop.producers.formats.tracker import Listing, Tracker

NOT_SET = "(not set)"
KINDS = ("string_value", "int_value", "double_value", "float_value")
VALUES = tuple(f"value.{kind}" for kind in KINDS)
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
    """Each has a `key`, and one of the `KINDS` in its `value`, which may be flattened."""
    parameters = {}
    for each in as_objects(find(record, ("event_params",))):
        typed = each.get("value")
        value = find(typed, KINDS) if isinstance(typed, dict) else find(each, VALUES)
        if value != NOT_SET:
            parameters[str(find(each, ("key",)))] = value
    return parameters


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
    unset=NOT_SET,
).format()
