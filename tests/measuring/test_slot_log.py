"""`clickloop estimate --slot`, on both pairs of backends."""

import json

import msgspec
import pytest

from clickloop import clock
from clickloop.decisions import Decision, Recommended
from clickloop.errors import BadInput
from clickloop.state.control import Reset
from clickloop.state.edits import erase_user
from clickloop.workers.bandit import BanditRole
from clickloop.workers.decision_join import join_decisions
from tests.support.events import click, impression, order
from tests.support.processes import clickloop
from tests.support.site import eventually


@pytest.fixture
def site(open_site, backends):
    return open_site(workers=[BanditRole], **backends)


def decide(site, name, slot="feed", **propensities):
    items = [Recommended(item, 0.0, chance) for item, chance in propensities.items()]
    record = msgspec.json.encode(Decision(name, "bandit", False, False, None, items, slot, "u"))
    last = site.deployment.control.homes - 1
    site.deployment.log.append(site.deployment.topics.decisions, [(last, b"u", record)])


def show(site, item, **fields):
    """An impression of a logged decision."""
    decide(site, f"for-{item}", fields.get("slot", "feed"), **{item: 0.5})
    return impression(item, decision=f"for-{item}", **fields)


def rewards(site, slot="feed"):
    log, _ = join_decisions(site.deployment, slot)
    return sorted(zip(log.items.tolist(), log.rewards.tolist(), strict=True))


def leave_the_millisecond():
    """An erasure or a reset covers the whole of its own."""
    began = clock.now()
    eventually(lambda: clock.now() > began + clock.MILLISECOND, pause=0.001)


def test_decisions_are_joined_to_their_attributed_outcomes(site, backends):
    for _ in range(2):
        decide(site, "d1", a=0.25, b=0.5)
    decide(site, "d2", b=0.8)
    decide(site, "never shown", a=0.1)
    stray = json.dumps(click("a", 5)).encode()  # ahead of its impression, and naming no decision
    site.send_raw((site.deployment.home("u") + 1) % site.deployment.control.homes, stray)
    shown = impression("a b", decision="d1")
    site.play(
        shown,
        shown,
        impression("b", 10, decision="d2"),
        click("b", 9_000, decision="d2"),  # past the window
        impression("c", 20),
        show(site, "a", at=30, slot="banner"),
    )
    result = json.loads(clickloop("estimate", "--slot", "feed", "--json", **backends).stdout)
    assert (result["impressions"], result["left_out"]) == (3, 1)
    assert result["ips"]["value"] == pytest.approx(0.5 / 0.25 / 3)
    with pytest.raises(BadInput, match="no impression of slot 'other'"):
        rewards(site, "other")


def test_an_erased_users_events_are_left_out_even_if_sent_again(site):
    erased = show(site, "a")
    site.send(erased, click("a"), click("c"), show(site, "b", user="v"), click("b", user="v"))
    assert rewards(site) == [("a", 1), ("b", 1)]
    erase_user(site.deployment, "u")
    leave_the_millisecond()
    site.send(erased, show(site, "c"), show(site, "d"), click("d"))
    assert rewards(site) == [("b", 1), ("c", 0), ("d", 1)]


def test_a_reset_leaves_the_impressions_that_the_slot_counts(site):
    sent_again = show(site, "a")
    site.send(sent_again, click("a"), show(site, "b"), show(site, "x", slot="banner"))
    site.deployment.control.append([Reset("feed")])
    with pytest.raises(BadInput, match="since its reset"):
        rewards(site)
    leave_the_millisecond()
    site.play(sent_again, click("b"), show(site, "c"), click("c"))
    assert rewards(site) == [("a", 0), ("c", 1)]
    assert site.counts("feed") == {"a": (0, 1), "c": (1, 0)}
    assert rewards(site, "banner") == [("x", 0)]


def test_two_meanings_of_success_are_not_mixed(open_site, embedded):
    site = open_site(workers=(), **embedded)
    site.send(show(site, "a"), click("a"))
    leave_the_millisecond()
    site = open_site(workers=(), slots={"feed": {"success": "order"}}, **embedded)
    site.send(show(site, "b"), click("b"), show(site, "c"), order("c"))
    assert rewards(site) == [("b", 0), ("c", 1)]
