"""Clients choose the names in a record, and the readers cache by them."""

import tracemalloc

import pytest

from clickloop.mapping import Mapping
from clickloop.producers import cells
from clickloop.producers.formats import Translator

RECORDS = {
    "native": {"type": "click", "user": "u", "item": "a"},
    "segment": {"event": "Product Clicked", "userId": "u", "properties": {"sku": "a"}},
    "snowplow": {"event_name": "ad_click", "user_id": "u", "bannerId": "a"},
}


@pytest.mark.parametrize("format_name", RECORDS)
def test_ever_new_names_take_bounded_memory(monkeypatch, format_name):
    monkeypatch.setattr(cells, "_CACHE_BYTES", 1_000_000)
    translate = Translator(format_name, Mapping())
    tracemalloc.start()
    try:
        for number in range(200):  # 8 MB of names
            (click,) = translate(RECORDS[format_name] | {f"{'x' * 40_000}{number}": 1})
            assert click.item == "a"
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1_000_000
