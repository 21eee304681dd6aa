"""One short story in each format: Zoë sees two hats, clicks one, logs in, and buys it."""

import json

SHOWN, CLICKED, BOUGHT = "2024-02-13T10:00:00Z", "2024-02-13T10:00:20Z", "2024-02-13T10:05:00Z"
SECONDS = {SHOWN: 1707818400, CLICKED: 1707818420, BOUGHT: 1707818700}
STORY = [
    ("impression", "zoë", ["007", "帽子"], SECONDS[SHOWN]),
    ("click", "zoë", ["007"], SECONDS[CLICKED]),
    ("order", "zoë", ["007"], SECONDS[BOUGHT]),
]

NATIVE = [
    {"type": "impression", "user": "zoë", "items": ["007", "帽子"], "slot": "hats", "ts": SHOWN},
    {"type": "click", "user": "zoë", "item": "007", "ts": CLICKED},
    {"type": "order", "user": "zoë", "item": "007", "ts": BOUGHT, "value": 12.5},
]

CSV = f"""type,user,item,items,slot,ts,value
impression,zoë,,007|帽子,hats,{SHOWN},
click,zoë,007,,,{CLICKED},
order,zoë,007,,,{BOUGHT},12.5
"""


def metarank(event, name, at, **fields):
    return {"event": event, "id": name, "user": "zoë", "timestamp": f"{SECONDS[at]}000"} | fields


METARANK = [
    {"event": "user", "user": "zoë", "fields": []},
    metarank("ranking", "r", SHOWN, items=[{"id": "007"}, {"id": "帽子"}]),
    metarank("interaction", "c", CLICKED, type="click", item="007", ranking="r"),
    metarank("interaction", "p", BOUGHT, type="purchase", item="007", ranking="r"),
]


def track(event, at=SHOWN, **properties):
    envelope = {"type": "track", "messageId": f"{event}{at}", "anonymousId": "zoë", "timestamp": at}
    return envelope | {"event": event, "properties": properties}


SEGMENT = [
    {"type": "page", "anonymousId": "zoë", "name": "Home", "timestamp": SHOWN},
    track(
        "Product List Viewed",
        list_id="hats",
        category="Sale",
        products=[{"product_id": "007", "category": "Caps"}, {"product_id": "帽子"}],
    ),
    track("Product Clicked", CLICKED, product_id="007", position=1),
    track("Order Completed", BOUGHT, products=[{"product_id": "007"}], total=12.5)
    | {"userId": "account"},
]


def ga4(name, at, *items, **fields):
    unset = dict.fromkeys(("item_list_id", "item_category", "promotion_id"), "(not set)")
    return {
        "event_name": name,
        "event_timestamp": f"{SECONDS[at]}000000",
        "user_id": None,
        "user_pseudo_id": "zoë",
        "items": [unset | item for item in items],
    } | fields


GA4 = [
    ga4("page_view", SHOWN),
    ga4(
        "view_item_list",
        SHOWN,
        {"item_id": "007", "item_category": "Caps"},
        {"item_id": "帽子"},
        event_params=[{"key": "item_list_id", "value": {"string_value": "hats"}}],
    ),
    ga4("select_item", CLICKED, {"item_id": "007", "item_list_id": "hats"}),
    ga4("purchase", BOUGHT, {"item_id": "007"}, user_id="account"),
]

SNOWPLOW_VENDOR = "com.snowplowanalytics.snowplow"
ACTION = f"{SNOWPLOW_VENDOR}.ecommerce/snowplow_ecommerce_action"
PRODUCT = f"{SNOWPLOW_VENDOR}.ecommerce/product"
SNOWPLOW = [  # the time, the event's schema and data, and its contexts
    (SHOWN, (f"{SNOWPLOW_VENDOR}/link_click", {"targetUrl": "/"}), []),
    (
        SHOWN,
        (ACTION, {"type": "list_view", "name": "hats"}),
        [(PRODUCT, {"id": "007", "category": "Caps"}), (PRODUCT, {"id": "帽子"})],
    ),
    (CLICKED, (ACTION, {"type": "list_click", "name": "hats"}), [(PRODUCT, {"id": "007"})]),
    (BOUGHT, (ACTION, {"type": "transaction", "name": None}), [(PRODUCT, {"id": "007"})]),
]


def snowplow_json(at, event, contexts):
    def key(schema):
        return schema.replace(".", "_").replace("/", "_") + "_1"

    record = {
        "event_id": f"{event[1]}{at}",
        "event_name": event[0].split("/")[1],
        "domain_userid": "zoë",
        "derived_tstamp": at,
        f"unstruct_event_{key(event[0])}": event[1],
    }
    for schema, data in contexts:
        record.setdefault(f"contexts_{key(schema)}", []).append(data)
    return record


def snowplow_tsv(at, event, contexts):
    def described(schema, data):
        return {"schema": f"iglu:{schema}/jsonschema/1-0-2", "data": data}

    listed = [described(*each) for each in contexts]
    cells = {  # by their column's number, from 1
        6: "unstruct",
        7: f"{event[1]}{at}",
        16: "zoë",
        53: json.dumps(described(f"{SNOWPLOW_VENDOR}/contexts", listed)),
        59: json.dumps(described(f"{SNOWPLOW_VENDOR}/unstruct_event", described(*event))),
        125: at.replace("T", " ").replace("Z", ".000"),
        127: event[0].split("/")[1],
    }
    return "\t".join(cells.get(number, "") for number in range(1, 132))


def ubi(action, at, item, ordinal=0):
    attributes = {"object": {"object_id": item}, "position": {"ordinal": ordinal}}
    envelope = {"query_id": "q", "client_id": "zoë", "user_id": "", "timestamp": at}
    return envelope | {"action_name": action, "event_attributes": attributes}


UBI = [
    {"index": {"_index": "ubi_queries"}},
    {"query_id": "q", "client_id": "zoë", "user_query": "hats", "timestamp": SHOWN},
    ubi("impression", SHOWN, "007"),
    ubi("impression", SHOWN, "帽子", 1),
    ubi("click", CLICKED, "007"),
    ubi("purchase", BOUGHT, "007"),
]


def lines(records):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in records)


FILES = {  # by format and suffix
    "native.jsonl": lines(NATIVE),
    "csv.csv": CSV,
    "metarank.jsonl": lines(METARANK),
    "segment.jsonl": lines(SEGMENT),
    "ga4.jsonl": lines(GA4),
    "snowplow.jsonl": lines(snowplow_json(*each) for each in SNOWPLOW),
    "snowplow.tsv": "".join(snowplow_tsv(*each) + "\n" for each in SNOWPLOW),
    "ubi.jsonl": lines(UBI),
}
