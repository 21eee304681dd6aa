"""Public data, against counts that are made here without clickloop's readers."""

import csv
import gzip
import json
from collections import Counter
from datetime import datetime
from itertools import pairwise

import polars as pl

from clickloop.state.edits import ItemEdit

SHOP = "com_snowplowanalytics_snowplow_ecommerce"


def opened(path):
    return gzip.open(path, "rt", encoding="utf-8")


def tally(events):
    return Counter((event.type, event.user, item) for event in events for item in event.items)


def snowplow_rows(datasets):
    with opened(datasets / "snowplow/ecommerce_events.csv.gz") as file:
        for row in csv.DictReader(file):
            action = row[f"unstruct_event_{SHOP}_snowplow_ecommerce_action_1_0_0"]
            products = json.loads(row[f"contexts_{SHOP}_product_1_0_0"] or "[]")
            sessions = row["contexts_com_snowplowanalytics_snowplow_client_session_1_0_1"]
            user = row["domain_userid"] or json.loads(sessions)[0]["userId"]
            yield row, user, json.loads(action or "{}"), products


def test_snowplows_shop_in_warehouse_layout(read, dry_run, datasets):
    kinds = {"list_view": "impression", "list_click": "click", "transaction": "order"}
    expected, shown = Counter(), []
    for row, user, action, products in snowplow_rows(datasets):
        items = {product["id"] for product in products}
        if kind := kinds.get(action.get("type")):
            expected.update((kind, user, item) for item in items)
        if kind == "impression":
            at = datetime.fromisoformat(row["derived_tstamp"]).timestamp()
            shown += [(user, action["name"], item, at) for item in items]
    shown.sort()
    repeats = sum(a[:3] == b[:3] and b[3] - a[3] <= 5 for a, b in pairwise(shown))

    path = datasets / "snowplow/ecommerce_events.csv.gz"
    got = read(path, "snowplow")
    assert tally(got.events) == expected
    assert Counter(e.type for e in got.events) == {"impression": 100, "click": 35, "order": 14}
    assert got.file.rejected == 2  # the export has no column for their promotions
    assert repeats == 119
    assert f"{repeats} of {len(shown)} items shown, which" in dry_run(path, "--format", "snowplow")
    assert " 0 of 199 items" in dry_run(path, "--format", "snowplow", "--repeat-seconds", 0)


def test_snowplows_shop_as_enriched_tsv(read, datasets):
    def described(name, data):
        return {"schema": f"iglu:com.snowplowanalytics.{name}/jsonschema/1-0-0", "data": data}

    columns = (datasets / "snowplow/enriched_tsv_columns.txt").read_text().split()
    text = ""
    for row, user, action, products in snowplow_rows(datasets):
        event = described("snowplow.ecommerce/snowplow_ecommerce_action", action)
        contexts = [described("snowplow.ecommerce/product", each) for each in products]
        row["domain_userid"] = user
        row["unstruct_event"] = json.dumps(described("snowplow/unstruct_event", event))
        row["contexts"] = json.dumps(described("snowplow/contexts", contexts))
        text += "\t".join(row.get(column, "") for column in columns) + "\n"
    table = read(datasets / "snowplow/ecommerce_events.csv.gz", "snowplow")
    assert read(text, "snowplow").story == table.story


def test_ubis_bulk_file(read, datasets):
    path = datasets / "ubi/queries_events.ndjson.gz"
    kinds = {"impression": "impression", "click": "click", "purchase": "order"}
    with opened(path) as file:
        records = [json.loads(line) for line in file]
    expected = Counter(
        (kind, each["client_id"], str(each["event_attributes"]["object"]["object_id"]))
        for each in records
        if (kind := kinds.get(each.get("action_name")))
    )
    got = read(path, "ubi")
    assert tally(got.events) == expected
    assert Counter(e.type for e in got.events) == {"impression": 1_999, "click": 287, "order": 6}
    assert (got.file.ignored, got.file.rejected) == (len(records) - expected.total(), 0)


def test_the_open_bandit_dataset_gives_the_workers_its_counts(read, open_site, embedded, datasets):
    path = datasets / "obd/bts.csv.gz"
    totals = pl.read_csv(path).group_by("item_id").agg(pl.sum("click"), pl.len())
    site = open_site(**embedded)
    site.deployment.publish((each.event.user, each.json) for each in read(path).encoded)
    site.settle()
    assert site.counts("default") == {
        str(item): (clicks, shown - clicks) for item, clicks, shown in totals.rows()
    }


def test_ranklens(read, datasets):
    path = datasets / "ranklens/events.jsonl.gz"
    expected, genres = Counter(), {}
    with opened(path) as file:
        for record in map(json.loads, file):
            if record["event"] == "ranking":
                expected.update(("impression", record["user"], i["id"]) for i in record["items"])
            elif record["event"] == "interaction":
                expected["click", record["user"], record["item"]] += 1
            else:
                fields = {field["name"]: field["value"] for field in record["fields"]}
                genres[record["item"]] = fields["genres"][0]
    got = read(path, "metarank")
    assert tally(got.events) == expected
    assert expected.total() == 235_200 + 46_125
    assert {e.item: e.category for e in got.found if isinstance(e, ItemEdit)} == genres
