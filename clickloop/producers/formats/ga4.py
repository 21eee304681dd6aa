"""Google Analytics 4, as exported to BigQuery."""

from clickloop.producers.cells import Record, as_objects, nested
from clickloop.producers.finder import find
from clickloop.producers.formats.tracker import Listing, Tracker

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
    """Each has a `key`, and in `value` one of `string_value`, `int_value` and the like."""
    parameters = {}
    for each in as_objects(find(record, ("event_params",))):
        if isinstance(typed := nested(find(each, ("value",))), dict):
            for value in typed.values():
                if value is not None and value != "":
                    parameters[str(find(each, ("key",)))] = value
                    break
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
    unset="(not set)",
).format()
