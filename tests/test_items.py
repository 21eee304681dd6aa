"""The catalogue: from the command line, and in what is served."""

import asyncio
import json
import threading

import pytest

from clickloop.api.recent_histories import RecentHistories
from clickloop.api.recommender import Recommender, in_holdout
from clickloop.api.schemas import Ask
from clickloop.api.views import Views
from clickloop.errors import BadInput
from clickloop.health import Health
from clickloop.mapping import Mapping
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.producers.item_file import read_items
from clickloop.state.deployment import Deployment
from clickloop.state.edits import ItemEdit, edit_items
from clickloop.state.model_shelf import LEASE
from clickloop.state.status import read_status
from clickloop.workers.trainer import SlotTrainer
from tests.support.events import click, impression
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


@pytest.mark.parametrize("source", ["deers", "fallback", "holdout"])
def test_retired_and_excluded_items_are_never_served(open_site, embedded, source):
    site = open_site(**embedded, slots={"feed": {"policy": "deers", "holdout": 0.5}})
    favourites, plain = ["retired", "retired-everywhere", "excluded"], {"a", "b", "c"}
    users = [f"u{number}" for number in range(60)]
    site.play(
        *(impression(" ".join([*favourites, *sorted(plain)]), user=user) for user in users),
        *(click(item, user=user) for user in users for item in favourites),
    )
    if source == "deers":
        trainer = SlotTrainer(site.deployment, "feed", "one", Health())
        trainer.hold_lease(LEASE)
        trainer.train(threading.Event())
    views = Views(site.deployment, Health())
    edit_items(site.deployment, "feed", [ItemEdit("retired", active=False)])
    everywhere = [ItemEdit(item, active=False) for item in ("retired-everywhere", "never-shown")]
    edit_items(site.deployment, EVERY_SLOT, everywhere, add=False)
    views.refresh()
    histories = RecentHistories(site.deployment, views.store_pulse)
    recommender = Recommender(site.deployment, views, histories)
    askers = [user for user in users if in_holdout(user, 0.5) == (source == "holdout")] * 4

    async def served(**ask):
        asks = (Ask(user, "feed", k, **ask) for user in askers for k in (1, 10))
        decisions = await asyncio.gather(*map(recommender.decide, asks))
        assert {each.source for each in decisions} == {source}
        return {each.item for decision in decisions for each in decision.items}

    async def check():
        known, exclude = [*favourites, "never-shown", "a", "b"], ["excluded", "b", "newer"]
        assert await served() == plain | {"excluded"}
        assert await served(exclude=exclude) == {"a", "c"}
        assert await served(candidates=known) == {"excluded", "a", "b"}
        assert await served(candidates=known, exclude=exclude) == {"a"}
        assert await served(candidates=[*known, "new", "newer"], exclude=exclude) == {"a", "new"}
        assert await served(candidates=favourites, exclude=exclude) == set()

    asyncio.run(check())


def test_status_names_a_slot_with_items_without_holding_them(open_site, backends):
    site = open_site(workers=(), **backends)
    edit_items(site.deployment, "banner", [ItemEdit("ad", "hats")])
    edit_items(site.deployment, EVERY_SLOT, [ItemEdit("everywhere")])
    with Deployment(site.settings, with_items=False) as light:
        assert read_status(light).slots.keys() == {"banner", *site.settings.slots}
