"""Snowplow's enriched events: as TSV, as JSON, or as rows of a warehouse."""

import csv
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from clickloop.errors import BadInput
from clickloop.producers.cells import (
    Record,
    as_list,
    as_objects,
    by_folded,
    cached_by_keys,
    fold,
    nested,
)
from clickloop.producers.finder import Finder, find
from clickloop.producers.formats.base import json_object
from clickloop.producers.formats.tracker import Listing, Tracker, part

TSV_WIDTH = 131
TSV_COLUMNS = {  # those of use here, by their index
    "app_id": 0,
    "collector_tstamp": 3,
    "event": 5,
    "event_id": 6,
    "user_id": 12,
    "domain_userid": 15,
    "network_userid": 17,
    "page_urlpath": 35,
    "contexts": 52,
    "se_category": 53,
    "se_action": 54,
    "se_label": 55,
    "se_property": 56,
    "se_value": 57,
    "unstruct_event": 58,
    "derived_contexts": 122,
    "domain_sessionid": 123,
    "derived_tstamp": 124,
    "event_name": 126,
}
_SHREDDED = re.compile(r"(contexts|unstructevent)(\w+?)\d+")  # once folded; a version ends it

ACTION = "snowplow_ecommerce_action"  # all of a shop's events, which differ in their `type`
_SHOP = "com_snowplowanalytics_snowplow_ecommerce"
PRODUCTS = Listing((f"{_SHOP}_product",), ("id",), ("data.name",), ("category",), ("position",))
PROMOTIONS = Listing((f"{_SHOP}_promotion",), ("id",), ("slot", "data.name"), (), ("position",))
AD = Listing(entries=(), item=("bannerId",), slot=("zoneId",))

_find_own = Finder(("event_name",), ("unstruct_event",), ("contexts",), ("derived_contexts",))
_SCHEMA_LENGTH = 400  # of what is cached


def _parse(line: bytes) -> Record:
    if line.lstrip().startswith(b"{"):
        return json_object(line)
    text = line.decode(errors="surrogateescape")
    cells = text.split("\t")  # Snowplow quotes nothing, but a tool that saved it again has
    if '\t"{""' in text:
        with suppress(csv.Error):
            cells = next(csv.reader([text], delimiter="\t"))
    if len(cells) < TSV_WIDTH:
        raise BadInput(f"the record is neither JSON nor enriched TSV of {TSV_WIDTH} columns")
    return {name: cells[index] for name, index in TSV_COLUMNS.items()}


def _tidy(record: Record) -> Record:
    """Adds the event's own `data`, and each context under its vendor and name, of any version."""
    added: Record = {}
    for column, schema, is_event in _shredded(tuple(record)):
        if entities := as_list(record[column]):
            added.setdefault("data" if is_event else schema, []).extend(entities)
    name, event, contexts, derived_contexts = _find_own(record)
    if event := _described(event):
        added["data"] = [event[0].get("data")]
    for context in _described(contexts) + _described(derived_contexts):
        schema = _vendor_and_name(str(context.get("schema"))[:_SCHEMA_LENGTH])
        added.setdefault(schema, []).append(context.get("data"))
    if not name or fold(str(name)) == fold(ACTION):
        added["event_name"] = find(added, ("data.type",)) or name
    return record | added


@cached_by_keys
def _shredded(columns: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    matches = {column: _SHREDDED.fullmatch(name) for name, column in by_folded(columns).items()}
    return [(column, each[2], each[1] != "contexts") for column, each in matches.items() if each]


@lru_cache(maxsize=1_000)
def _vendor_and_name(schema: str) -> str:
    return fold("_".join(schema.removeprefix("iglu:").split("/")[:2]))


def _described(column: Any) -> list[Record]:
    """The objects of `schema` and `data` inside such a column's own."""
    envelope = column and nested(column)
    return as_objects(envelope.get("data")) if isinstance(envelope, dict) else []


FORMAT = Tracker(
    events={
        "list_view": ("impression", PRODUCTS),
        "list_click": ("click", PRODUCTS),
        "transaction": ("order", PRODUCTS),
        "promo_view": ("impression", PROMOTIONS),
        "promo_click": ("click", PROMOTIONS),
        "ad_impression": ("impression", AD),
        "ad_click": ("click", AD),
    },
    details=part("data"),
    name=("se_action", "event_name", "event"),
    user=("domain_userid", "com_snowplowanalytics_snowplow_client_session.userId", "user_id"),
    ts=("derived_tstamp", "collector_tstamp"),
    id=("event_id",),
    value=(f"{_SHOP}_transaction.revenue",),
    tidy=_tidy,
).format(_parse)
