"""Other formats over HTTP, and the trackers' own clients."""

import gzip
import json
from contextlib import closing

import pytest
from rudderstack.analytics.client import Client as RudderClient
from segment.analytics.client import Client as SegmentClient

from clickloop import limits
from clickloop.api.intake import Intake
from clickloop.settings import load_settings
from clickloop.state.edits import ItemEdit
from tests.formats.samples import FILES, SEGMENT, lines
from tests.support.processes import Service
from tests.support.site import Reader

WRITE_KEY = "c-hush"
ITEM = {"event": "item", "item": "a", "fields": [{"name": "category", "value": "c"}]}


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intake")
    (folder / "c.toml").write_text('[mapping.events]\n"Hat Tried" = "click"')
    settings = {"data": folder / "data", "config": folder / "c.toml"}
    with Service(folder, "up", **settings, client_token=WRITE_KEY, admin_token="a-hush") as service:
        service.http.headers["authorization"] = "Bearer a-hush"
        yield service


@pytest.mark.parametrize(
    ("client", "compress"), [(SegmentClient, False), (SegmentClient, True), (RudderClient, True)]
)
def test_a_trackers_own_client_needs_only_the_address_and_the_token(
    up, monkeypatch, client, compress
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    slot, failures = f"{client.__module__}-{compress}", []
    tracker = client(
        WRITE_KEY,
        host=up.url,
        gzip=compress,
        upload_interval=0.05,
        max_retries=0,
        on_error=lambda error, _: failures.append(error),
    )
    shown = {"list_id": slot, "products": [{"product_id": "a"}, {"product_id": 2}]}
    tracker.page(anonymous_id=slot, name="Home")
    tracker.track(anonymous_id=slot, event="Product List Viewed", properties=shown)
    tracker.track(anonymous_id=slot, event="Product List Viewed", properties=shown)  # redrawn
    tracker.identify("account", anonymous_id=slot)
    tracker.track("account", "Hat Tried", {"product_id": 2}, anonymous_id=slot)
    tracker.shutdown()
    up.settle()
    assert (failures, up.counts(slot)) == ([], {"a": (0, 1), "2": (1, 0)})


def test_what_a_batch_had_wrong_becomes_a_dead_letter(up):
    wrong = SEGMENT[2] | {"properties": {}}
    assert up.http.post("/v1/batch", json={"batch": [SEGMENT[0], wrong]}).status_code == 200
    with closing(Reader(load_settings(None, {}, data=str(up.settings["data"])))) as reader:
        (letter,) = reader.dead_letters()
    assert (json.loads(letter["record"]), letter["format"]) == (wrong, "segment")


def test_a_write_key_opens_only_the_clients_routes(up):
    def status(method, path, key):
        return up.http.request(method, path, json=[], auth=(key, "")).status_code

    assert status("POST", "/v1/batch", WRITE_KEY) == 200
    assert status("POST", "/v1/batch", "guess") == status("POST", "/v1/batch", "") == 401
    assert status("PUT", "/v1/items", WRITE_KEY) == 401


@pytest.mark.parametrize("name", [name for name in FILES if name != "csv.csv"])
def test_events_are_taken_in_any_format_of_records(up, read, name):
    format_name = name.split(".")[0]
    answer = up.http.post(f"/v1/events?format={format_name}", content=FILES[name] + "nonsense")
    as_file, receipt = read(FILES[name], format_name), answer.json()
    assert (answer.status_code, receipt["accepted"]) == (202, len(as_file.events))
    assert receipt["ignored"] == as_file.file.ignored
    assert [each["index"] for each in receipt["rejected"]] == [FILES[name].count("\n")]


@pytest.mark.parametrize(
    ("format_name", "body", "status", "cause"),
    [
        ("xml", b"{}", 400, "no format"),
        ("csv", b"a,b", 400, "whole files"),
        ("segment", b'[{"type":', 400, "truncated"),
        ("segment", gzip.compress(b"[]")[:-4], 400, "gzip"),
        ("segment", gzip.compress(b" " * (limits.BODY_BYTES + 1)), 413, "inflates"),
        ("snowplow", b"x\n" * (limits.BATCH_EVENTS + 1), 413, "more than"),
    ],
    ids=["unknown", "csv", "cut", "cut gzip", "inflating", "too many"],
)
def test_a_wrong_body_is_refused_whole(up, format_name, body, status, cause):
    answer = up.http.post(f"/v1/events?format={format_name}", content=body)
    assert answer.status_code == status
    assert cause in answer.json()["error"]


def test_item_records_are_taken_only_where_they_would_need_no_admin_token():
    def take(**settings):
        return Intake(load_settings(None, {}, **settings)).take(lines([ITEM]).encode(), "metarank")

    assert take().edits == [ItemEdit("a", "c")]
    guarded = take(client_token="c")
    assert (guarded.edits, len(guarded.rejected)) == ([], 1)
