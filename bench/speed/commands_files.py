"""One shop's seeded traffic, saved in every format with the bulk that real exports carry."""

import gzip
import random
import uuid
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import polars as pl

from tests.formats import samples

START = 1_717_200_000  # June 2024
AGENT = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 Safari/605.1.15"
PAGE = {"url": "https://shop.example/hats?page=2", "path": "/hats", "title": "Hats and caps"}


class Happening(NamedTuple):
    type: str
    user: str
    items: list[str]
    second: int
    id: str
    decision: str

    def time(self, layout: str = "%Y-%m-%dT%H:%M:%S.000Z") -> str:
        return datetime.fromtimestamp(self.second, UTC).strftime(layout)


def story(events: int, longest: int, seed: int = 1) -> list[Happening]:
    """Users and items grow with the events. A list has 1 to `longest` items."""
    rng, told = random.Random(seed), []

    def new_id() -> str:
        return str(uuid.UUID(int=rng.getrandbits(128)))

    users = [new_id() for _ in range(events // 20 + 1)]
    items = [f"sku-{number}" for number in range(events // 50 + longest)]
    while len(told) < events:
        user, second, decision = rng.choice(users), START + 3 * len(told), new_id()
        shown = rng.sample(items, rng.randint(1, longest))
        told.append(Happening("impression", user, shown, second, new_id(), decision))
        for kind, chance in ("click", 0.2), ("order", 0.1):
            if rng.random() > chance:
                break
            second += 1
            told.append(Happening(kind, user, [min(shown)], second, new_id(), decision))
    return told[:events]


def native(event: Happening) -> dict:
    items = {"items": event.items} if event.items[1:] else {"item": event.items[0]}
    known = {"slot": "feed", "ts": event.time(), "id": event.id, "decision": event.decision}
    return {"type": event.type, "user": event.user} | items | known


def spreadsheet(event: Happening) -> dict:
    return native(event) | {"ts": event.time("%d.%m.%Y %H:%M:%S")}


def metarank(event: Happening) -> dict:
    record = {"user": event.user, "session": event.user, "timestamp": f"{event.second}000"}
    if event.type == "impression":
        ranked = [{"id": item} for item in event.items]
        return record | {"event": "ranking", "id": event.decision, "items": ranked, "fields": []}
    name = "purchase" if event.type == "order" else "click"
    about = {"type": name, "item": event.items[0], "ranking": event.decision}
    return record | {"event": "interaction", "id": event.id} | about


def segment(event: Happening) -> dict:
    products = _products(event, "product_id", "name", "category", "position")
    name, properties = {
        "impression": ("Product List Viewed", {"list_id": "feed", "products": products}),
        "click": ("Product Clicked", products[0]),
        "order": ("Order Completed", {"total": 19.9, "currency": "EUR", "products": products}),
    }[event.type]
    library = {"name": "analytics.js", "version": "next-1.70.0"}
    return samples.track(name, event.time(), **properties) | {
        "messageId": event.id,
        "anonymousId": event.user,
        "userId": None,
        "receivedAt": event.time(),
        "context": {"library": library, "locale": "en-GB", "page": PAGE, "userAgent": AGENT},
    }


def ga4(event: Happening) -> dict:
    names = {"impression": "view_item_list", "click": "select_item", "order": "purchase"}
    unset = dict.fromkeys(("item_brand", "item_variant", "item_category2", "coupon"), "(not set)")
    products = _products(event, "item_id", "item_name", "item_category", "item_list_index")
    parameters = {f"page_{key}": {"string_value": text} for key, text in PAGE.items()} | {
        "ga_session_id": {"int_value": str(event.second)},
        "engagement_time_msec": {"int_value": "1200"},
    }
    return {
        "event_name": names[event.type],
        "event_timestamp": f"{event.second}000000",
        "event_params": [{"key": key, "value": value} for key, value in parameters.items()],
        "user_id": None,
        "user_pseudo_id": event.user,
        "device": {"category": "desktop", "language": "en-gb", "web_info": {"browser": "Safari"}},
        "geo": {"country": "Ireland", "city": "Cork"},
        "items": [product | unset | {"item_list_id": "feed"} for product in products],
    }


def ubi(event: Happening) -> dict:
    name = "purchase" if event.type == "order" else event.type
    own = {"client_id": event.user, "query_id": event.decision, "application": "shop"}
    return samples.ubi(name, event.time(), event.items[0]) | own


def snowplow(event: Happening) -> dict:
    own = {"event_id": event.id, "domain_userid": event.user, "useragent": AGENT}
    page = {f"page_{key}": text for key, text in PAGE.items()}
    return samples.snowplow_json(*_snowplow(event)) | own | page


def snowplow_tsv(event: Happening) -> str:
    cells = samples.snowplow_tsv(*_snowplow(event)).split("\t")
    cells[6], cells[15], cells[29], cells[77] = event.id, event.user, PAGE["url"], AGENT
    return "\t".join(cells)


class Export(NamedTuple):
    format: str
    suffix: str
    record: Callable[[Happening], dict | str]
    longest: int = 1

    def save(self, events: Iterable[Happening], folder: Path) -> Path:
        path, records = folder / f"export{self.suffix}", [*map(self.record, events)]
        if self.suffix == ".csv":
            pl.DataFrame(records).write_csv(path)
        elif self.suffix == ".parquet":
            pl.DataFrame(records).write_parquet(path)
        elif self.suffix == ".tsv":
            path.write_text("\n".join(records))
        elif self.suffix == ".json":
            path.write_bytes(msgspec.json.encode(records))
        else:
            lines = msgspec.json.Encoder().encode_lines(records)
            path.write_bytes(gzip.compress(lines, 1) if self.suffix == ".gz" else lines)
        return path


EXPORTS = {
    "Native": Export("native", ".jsonl", native),
    "Native, gzip": Export("native", ".gz", native),
    "Native, one JSON array": Export("native", ".json", native),
    "CSV": Export("csv", ".csv", native),
    "CSV, dates as 13.06.2024": Export("csv", ".csv", spreadsheet),
    "Parquet": Export("parquet", ".parquet", native),
    "UBI": Export("ubi", ".jsonl", ubi),
    "Metarank, lists": Export("metarank", ".jsonl", metarank, longest=9),
    "Segment, lists": Export("segment", ".jsonl", segment, longest=9),
    "GA4, lists": Export("ga4", ".jsonl", ga4, longest=9),
    "Snowplow JSON, lists": Export("snowplow", ".jsonl", snowplow, longest=9),
    "Snowplow TSV, lists": Export("snowplow", ".tsv", snowplow_tsv, longest=9),
}


def _products(event: Happening, *keys: str) -> list[dict]:
    """`keys` are the format's for the id, the name, the category and the position."""
    return [
        dict(zip(keys, (item, f"Hat {item}", f"range-{item[-1]}", place), strict=True))
        | {"price": 19.9}
        for place, item in enumerate(event.items, 1)
    ]


def _snowplow(event: Happening) -> tuple:
    names = {"impression": "list_view", "click": "list_click", "order": "transaction"}
    action = samples.ACTION, {"type": names[event.type], "name": "feed"}
    products = _products(event, "id", "name", "category", "position")
    return (
        event.time("%Y-%m-%dT%H:%M:%SZ"),
        action,
        [(samples.PRODUCT, product) for product in products],
    )
