"""Segment's e-commerce events, which are RudderStack's too."""

from clickloop.producers.formats.tracker import Listing, Tracker, part

PRODUCTS = Listing(
    entries=("products",),
    item=("product_id", "sku"),
    slot=("list_id",),
    category=("category",),
    position=("position",),
)
PROMOTION = Listing(entries=(), item=("promotion_id",), slot=("position",))

FORMAT = Tracker(
    events={
        "Product List Viewed": ("impression", PRODUCTS),
        "Product Clicked": ("click", PRODUCTS),
        "Order Completed": ("order", PRODUCTS),
        "Promotion Viewed": ("impression", PROMOTION),
        "Promotion Clicked": ("click", PROMOTION),
    },
    details=part("properties"),
    name=("event", "type"),
    user=("anonymousId", "userId"),
    ts=("timestamp", "originalTimestamp", "receivedAt"),
    id=("messageId", "id"),
    value=("revenue", "total", "value"),
).format()
