"""Each format's records, and the mapping of a company's own names."""

import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickloop import clock
from clickloop.errors import BadInput
from clickloop.mapping import Mapping
from clickloop.producers.formats import checked, translator
from clickloop.state.edits import ItemEdit
from tests.formats import samples
from tests.formats.samples import FILES, SHOWN, STORY, ga4, lines, track

RECORDS = [
    (name.split(".")[0], json.loads(line))
    for name, text in FILES.items()
    if name.endswith("jsonl")
    for line in text.splitlines()
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1[{/:.\ud800", max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)


def messages(format_name, record, **mapping):
    data = record if isinstance(record, str) else json.dumps(record)
    return translator(format_name, Mapping(**mapping))(data.encode())


@pytest.mark.parametrize("name", FILES)
def test_every_format_tells_the_same_story(read, name):
    format_name = name.split(".")[0]
    got = read(FILES[name], format_name, slot="hats")
    assert (got.story, got.reasons) == (STORY, [])
    assert got.events[0].slot == "hats"
    assert got.file.ignored == {"native": 0, "csv": 0, "ubi": 2}.get(format_name, 1)
    is_tracker = format_name not in ("native", "csv", "metarank")
    assert got.events[0].merge_within == is_tracker * 5 * clock.SECOND


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith("jsonl")])
def test_a_warehouse_table_reads_like_the_records_in_it(read, tmp_path, name):
    format_name = name.split(".")[0]
    records = [record for each, record in RECORDS if each == format_name and "index" not in record]
    rows = [
        {key.upper(): v if isinstance(v, str) else json.dumps(v) for key, v in each.items() if v}
        for each in records
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "table.csv")
    pl.DataFrame(records, strict=False).write_parquet(tmp_path / "nested.parquet")
    assert read(tmp_path / "table.csv", format_name).story == STORY
    assert read(tmp_path / "nested.parquet", format_name).story == STORY


def test_snowplows_tsv_may_have_been_quoted_by_another_tool(read):
    rows = [line.split("\t") for line in FILES["snowplow.tsv"].splitlines()]
    table = pl.DataFrame([[cell or None for cell in row] for row in rows], orient="row")
    assert read(table.write_csv(separator="\t", include_header=False), "snowplow").story == STORY


def test_promotions_and_ads_are_items_in_their_own_slots():
    vendor = samples.SNOWPLOW_VENDOR
    promotion = (f"{vendor}.ecommerce/promotion", {"id": "sale", "slot": "top"})
    ad = {"bannerId": "sale", "zoneId": "top"}
    records = [
        ("segment", track("Promotion Viewed", promotion_id="sale", position="top")),
        ("ga4", ga4("view_promotion", SHOWN, {"promotion_id": "sale", "creative_slot": "top"})),
        ("snowplow", samples.snowplow_tsv(SHOWN, (f"{vendor}/ad_impression", ad), [])),
        (
            "snowplow",
            samples.snowplow_json(SHOWN, (samples.ACTION, {"type": "promo_view"}), [promotion]),
        ),
    ]
    for format_name, record in records:
        (found,) = messages(format_name, record)
        assert (found.type, found.item, found.slot) == ("impression", "sale", "top"), record


@pytest.mark.parametrize(
    ("format_name", "record"),
    [
        (
            "ga4",
            ga4("view_item_list", SHOWN, *({"item_id": "a", "item_list_id": s} for s in "xy")),
        ),
        (
            "segment",
            track("Product List Viewed", products=[{"sku": "a", "list_id": s} for s in "xy"]),
        ),
    ],
)
def test_two_lists_in_one_record_are_two_events_that_keep_their_identities(
    read, format_name, record
):
    events = read(lines([record, record]), format_name).events
    assert [event.slot for event in events] == ["x", "y", "x", "y"]
    assert events[0].key == events[2].key != events[1].key == events[3].key


def test_a_products_own_category_goes_before_that_of_its_list(read):
    assert read(FILES["segment.jsonl"], "segment").events[0].categories == {
        "007": "Caps",
        "帽子": "Sale",
    }


def test_an_empty_list_is_ignored_but_a_click_on_nothing_is_rejected():
    assert not messages("segment", track("Product List Viewed", products=[]))
    with pytest.raises(BadInput, match=r"no `product_id`.*--column item=NAME"):
        messages("segment", track("Product Clicked", article="a"))


def test_the_mapping_names_own_events_users_slots_and_fields():
    record = track("Tile Seen", tile="a", place={"name": "home-1"}, decision="d") | {"userId": 7}
    assert not messages("segment", record)
    (found,) = messages(
        "segment",
        record,
        events={"tile_seen": "impression"},
        user=("context.nobody", "userId", "anonymousId"),
        columns={"item": "properties.tile", "slot": "place.name"},
        slots={"home-1": "home"},
        repeat_seconds=0,
    )
    assert (found.user, found.item, found.slot, found.decision) == ("7", "a", "home", "d")
    assert found.merge_within is None
    assert not messages("segment", samples.SEGMENT[2], events={"Product Clicked": "ignore"})


def test_all_lists_can_share_one_slot_while_a_click_that_names_none_stays_free(read):
    events = read(FILES["segment.jsonl"], "segment", slots={"*": "shop"}).events
    assert [event.slot for event in events] == ["shop", None, None]


def test_json_of_no_known_format_is_read_by_paths():
    record = {"what": "Seen", "who": {"id": "u"}, "sku": 5, "_id": "not an event id"}
    columns = {"type": "what", "user": "who.id", "item": "sku"}
    (found,) = messages("native", record, columns=columns, events={"seen": "impression"})
    assert (found.type, found.user, found.item, found.id) == ("impression", "u", "5", None)


def test_a_metarank_item_gives_the_first_of_its_categories():
    fields = [{"name": "genres", "value": ["noir", "drama"]}, {"name": "era", "value": 1950}]
    item = {"event": "item", "item": "a", "fields": fields}
    assert messages("metarank", item) == [ItemEdit("a", "noir")]
    assert messages("metarank", item, category_field="era") == [ItemEdit("a", "1950")]


@pytest.mark.parametrize("format_name", ["csv", "parquet"])
def test_formats_of_whole_files_refuse_single_records(format_name):
    with pytest.raises(BadInput, match="whole files"):
        translator(format_name, Mapping())


@given(st.data())
def test_whatever_a_record_holds_it_is_read_or_rejected(data):
    def spoilt(value):
        if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 4)) == 4:
            return data.draw(JSON)
        copy = value.copy()
        key = data.draw(st.sampled_from([*value] if isinstance(value, dict) else range(len(value))))
        copy[key] = spoilt(value[key])
        return copy

    for format_name, record in RECORDS:
        try:
            found = messages(format_name, json.dumps(spoilt(record)))
            accepted = [checked(each, clock.now()) for each in found]
        except BadInput:
            continue
        assert all(event.user and event.ts >= 0 for event, _ in accepted)


@pytest.mark.parametrize(
    ("parameter", "slot"),
    [
        ({"value.string_value": "hats"}, "hats"),
        ({"value_string_value": None, "value_int_value": 7}, "7"),
        ({"value": '{"string_value": "hats"}'}, "hats"),
        ({"value": {"int_value": 0, "stringValue": "hats"}}, "hats"),
        ({"value": {"string_value": "(not set)"}}, None),
    ],
)
def test_a_ga4_parameter_is_read_nested_or_flattened(read, parameter, slot):
    record = {"event_name": "select_item", "user_pseudo_id": "u", "items": [{"item_id": "a"}]}
    record["event_params"] = [{"key": "item_list_id", **parameter}]
    assert [event.slot for event in read(lines([record]), "ga4").events] == [slot]
