"""The catalogue from the command line."""

import json

import pytest

from clickloop.errors import BadInput
from clickloop.mapping import Mapping
from clickloop.producers.item_file import read_items
from clickloop.state.edits import ItemEdit, edit_items
from tests.support.events import impression
from tests.support.processes import clickloop, refusal

CLEAN = "item,category,active,value\n007,hats,,2.5\nré,,no,\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeffItems\r\n\r\n SKU ;Category;Active;Value\r\n007;hats;;2,5\r\n;;;\r\nré;;FALSE;\r\n",
        '{"item": "007", "category": "hats", "value": 2.5}\n{"item": "ré", "active": false}',
    ],
)
def test_a_file_of_items_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "items").write_bytes(content.encode())
    assert read_items(tmp_path / "items", Mapping()) == [
        ItemEdit("007", "hats", value=2.5),
        ItemEdit("ré", active=False),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("item,active\na,1\nb,perhaps", "line 3.*active"),
        ("item,value\na,-1", "line 2.*value"),
        ("name,category\na,hats", "--column item="),
        ("", "no item"),
    ],
)
def test_a_wrong_row_is_named(tmp_path, content, cause):
    (tmp_path / "items").write_text(content)
    with pytest.raises(BadInput, match=cause):
        read_items(tmp_path / "items", Mapping())


def test_items_are_loaded_listed_retired_and_restored(open_site, embedded, tmp_path):
    def items(*arguments):
        return clickloop("items", *arguments, "--slot", "feed", **embedded).stdout

    open_site(**embedded).play(impression("seen"))
    (tmp_path / "items.csv").write_text(CLEAN)
    items("load", tmp_path / "items.csv")
    assert items("list") == "active\t007\thats\nretired\tré\t\nactive\tseen\t\n"
    items("retire", "seen", "007")
    items("restore", "ré")
    assert [*map(json.loads, items("list", "--json").splitlines())] == [
        {"item": "007", "category": "hats", "active": False, "value": 2.5},
        {"item": "ré", "active": True},
        {"item": "seen", "active": False},
    ]
    assert "never loaded" in refusal("items", "restore", "misspelt", **embedded)


def test_restoring_an_item_everywhere_adds_it_to_no_other_slot(open_site, embedded):
    deployment = open_site(workers=(), **embedded).deployment
    edit_items(deployment, "feed", [ItemEdit("sku")])
    for command, in_feed in ("retire", False), ("restore", True):
        clickloop("items", command, "sku", **embedded)
        deployment.control.refresh()
        assert deployment.control.catalogue.active("feed") == {"sku": in_feed}
    assert deployment.control.catalogue.active("other") == {}


def test_a_misspelt_column_is_refused(tmp_path):
    (tmp_path / "items").write_text("item,Department\na,hats")
    with pytest.raises(BadInput, match="Dep'"):
        read_items(tmp_path / "items", Mapping(columns={"category": "Dep"}))
