"""The rules of attribution, without a log or a store."""

import json
from collections import Counter, defaultdict
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clickloop.clock import DAY, HOUR, MILLISECOND, MINUTE
from clickloop.events import decode_event
from clickloop.models.attribution import attribute
from clickloop.models.history import History
from clickloop.models.ledger import Ledger
from clickloop.models.rulebook import Edition, Rulebook
from clickloop.models.tally import tally
from clickloop.settings import load_settings
from clickloop.state.records import pack, unpack_ledger
from tests.support.events import START, click, impression, order
from tests.support.oracle import expect

NOW = START * MILLISECOND + 30 * DAY
RULES = {
    "feed": {},
    "banner": {"success": "order", "credit": "last_click"},
    "promo": {"success": "order", "credit": "last_click", "order_items": ["a"], "window": 20_000},
    "buy": {"success": "order", "window": 10_000, "order_window": 40_000},
}
SLOTS = {
    slot: {key: f"{value}ms" if "window" in key else value for key, value in rules.items()}
    for slot, rules in RULES.items()
}


class User:
    """One user's state, kept as the workers keep it."""

    def __init__(self, length=10, **limits):
        self.settings = load_settings(None, {}, slots=SLOTS, limits=limits)
        self.rulebook = Rulebook(Edition.of(self.settings))
        self.ledger, self.closed, self.length = Ledger(), defaultdict(History), length
        self.successes, self.failures = Counter(), Counter()

    def add(self, *events, arrived=NOW, horizon=None):
        stamped = [decode_event(json.dumps(event).encode()) for event in events]
        for event in stamped:
            event.stamp("topic/0", 0, arrived, arrived)
        ledger = unpack_ledger(pack(self.ledger))
        horizon = arrived if horizon is None else horizon
        changes = attribute(ledger, stamped, self.rulebook, self.settings.limits, horizon)
        self.ledger = ledger
        for showing in changes.closed:
            self.closed[showing.slot] = self.closed[showing.slot].extended([showing], self.length)
        for cohort, counts in tally([(0, changes)], self.rulebook).items():
            self.successes.update({(cohort.slot, i): n for i, n in counts.successes.items()})
            self.failures.update({(cohort.slot, i): n for i, n in counts.failures().items()})
        return changes

    def counts(self, slot="feed"):
        items = [item for where, item in self.failures if where == slot]
        return {item: (self.successes[slot, item], self.failures[slot, item]) for item in items}

    def history(self, slot="feed"):
        history = self.closed[slot].extended(self.ledger.in_slot(slot), self.length)
        return {"clicked": history.clicked_items, "skipped": history.skipped_items}

    def credited(self):
        """The times of the impressions that have feedback, in seconds."""
        showings = [showing for showing in self.ledger.showings if showing.feedback]
        return sorted((showing.ts // MILLISECOND - START) / 1000 for showing in showings)


def after(*events):
    user = User()
    for event in events:
        user.add(event)
    return user


def test_an_impression_is_a_failure_and_a_skip_until_it_is_clicked():
    user = after(impression("a b"))
    assert user.counts() == {"a": (0, 1), "b": (0, 1)}
    user.add(click("b"), click("b", at=2), order("b", at=3))
    assert user.counts() == {"a": (0, 1), "b": (1, 0)}
    assert user.history() == {"clicked": ["b"], "skipped": ["a"]}


@pytest.mark.parametrize(
    ("shown_at", "clicked_at", "credited"),
    [
        ([0, 10, 20], 15, [10]),
        ([0, 10], 10, [10]),
        ([0], 1800, [0]),
        ([0], 1800.001, []),
        ([103, 105], 100, [103]),
        ([105], 100, [105]),
        ([105.001], 100, []),
        ([0, 101], 100, [0]),
    ],
)
def test_a_click_credits_the_latest_impression_before_it_else_the_first_just_after(
    shown_at, clicked_at, credited
):
    user = after(*(impression("a", at) for at in shown_at), click("a", clicked_at))
    assert user.credited() == credited


def test_a_named_slot_or_decision_narrows_the_choice():
    shown = impression("a", 0, decision="d"), impression("a", 1), impression("a", 2, slot="other")
    assert after(*shown, click("a", 9)).credited() == [2]
    assert after(*shown, click("a", 9, slot="feed")).credited() == [1]
    assert after(*shown, click("a", 9, decision="d")).credited() == [0]
    assert after(*shown, click("a", 9, decision="unknown")).credited() == []


def test_a_better_match_that_arrives_later_takes_the_click_and_its_order():
    user = after(impression("a", 0, slot="buy"), click("a", 8), order("a", 30))
    assert user.counts("buy") == {"a": (1, 0)}
    user.add(impression("a", 5))
    assert (user.counts("buy"), user.counts("feed")) == ({"a": (0, 1)}, {"a": (1, 0)})


def test_an_order_follows_the_click_rather_than_a_newer_impression():
    user = after(impression("a", 0), click("a", 1))
    user.add(impression("a", 86_400), order("a", 86_410), arrived=NOW + DAY)
    assert user.counts() == {"a": (1, 1)}
    assert user.credited() == [0]


def test_an_order_without_a_click_implies_one():
    assert after(impression("a"), order("a")).history()["clicked"] == ["a"]


def test_a_sign_up_goes_to_the_banner_that_was_clicked_last():
    shown = [impression(ad, at, slot="banner") for at, ad in enumerate("xyz")]
    user = after(*shown, click("y", 10), click("x", 20), order(at=3 * 86_400))
    assert user.counts("banner") == {"x": (1, 0), "y": (0, 1), "z": (0, 1)}


def test_order_items_narrows_which_orders_count():
    user = after(impression("x", slot="promo"), click("x"), order("b", 5), order(at=6))
    assert user.counts("promo") == {"x": (0, 1)}
    user.add(order("a", 7))
    assert user.counts("promo") == {"x": (1, 0)}


def test_a_waiting_click_enters_the_history_of_its_slot_but_no_count():
    user = after(click("a", slot="feed"), click("b"))
    assert (user.counts(), user.history()) == ({}, {"clicked": ["a"], "skipped": []})
    user.add(impression("a b"))
    assert user.counts() == {"a": (1, 0), "b": (1, 0)}
    assert user.history() == {"clicked": ["b", "a"], "skipped": []}


def test_a_long_list_keeps_its_top_and_a_click_brings_back_an_older_skip():
    user = User(length=3)
    user.add(impression("a b c d e"))
    assert user.history()["skipped"] == ["c", "b", "a"]
    user.add(click("b"))
    assert user.history()["skipped"] == ["d", "c", "a"]


def test_equal_events_are_one_unless_their_ids_differ():
    anonymous = {"type": "impression", "user": "u", "item": "a", "slot": "feed", "ts": START}
    assert after(anonymous, anonymous).counts() == {"a": (0, 1)}
    assert after(anonymous | {"id": 1}, anonymous | {"id": 2}).counts() == {"a": (0, 2)}


@pytest.mark.parametrize("horizon", [None, 0], ids=["caught up", "far behind"])
def test_lateness_is_judged_by_arrival_however_far_the_horizon_trails(horizon):
    user, shown = User(), impression("a b")
    user.add(shown)
    user.add(click("a"), shown, arrived=NOW + 90 * MINUTE, horizon=horizon)
    user.add(click("b"), arrived=NOW + 91 * MINUTE, horizon=horizon)
    assert user.counts() == {"a": (1, 0), "b": (0, 1)}


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (click("b"), "no_impression"),
        (click("a", slot="other"), "other_slot"),
        (click("a", decision="d"), "other_decision"),
        (click("a", at=2_000), "outside_window"),
    ],
)
def test_an_outcome_that_stops_waiting_says_why(outcome, reason):
    user = after(impression("a"), outcome)
    assert user.add(arrived=NOW + HOUR).unmatched == []
    assert user.add(arrived=NOW + 2 * HOUR).unmatched == [reason]
    assert not user.ledger


def test_past_its_limits_a_user_is_refused_until_events_close():
    user = User(user_events=3, user_impressions=4)
    assert len(user.add(impression("a b c"), impression("d e"), impression("f")).over_limit) == 1
    assert len(user.add(impression("g"), click("x"), click("y")).over_limit) == 2
    assert user.add(impression("h"), arrived=NOW + 2 * HOUR, horizon=0).over_limit == []


def test_a_redrawn_list_counts_only_what_is_new_in_it():
    first, redrawn = impression("a b", 0, merge_within=5), impression("b c", 4, merge_within=5)
    again, later = impression("b", 8, merge_within=5), impression("a", 6, merge_within=5)
    for events in permutations([first, redrawn, again, later, click("b", 9), click("c", 9)]):
        user = after(*events)
        assert user.counts() == {"a": (0, 2), "b": (1, 0), "c": (1, 0)}
        assert user.history() == {"clicked": ["b", "c"], "skipped": ["a", "a"]}
        in_two = User()
        in_two.add(*events[:3])
        in_two.add(*events[3:])
        assert (in_two.counts(), in_two.history()) == (user.counts(), user.history())


@st.composite
def crowded_events(draw):
    """Few items, slots and decisions within two minutes, so that events compete."""
    items, events = st.sampled_from("abc"), []
    for at in draw(st.lists(st.integers(0, 120), min_size=4, max_size=24, unique=True)):
        kind = draw(st.sampled_from([impression, impression, click, click, order]))
        fields = draw(st.sampled_from([{}, {}, {"decision": "d1"}, {"decision": "d2"}]))
        if kind is impression:
            shown = " ".join(draw(st.lists(items, min_size=1, max_size=4)))
            events.append(impression(shown, at, draw(st.sampled_from([*RULES])), **fields))
            continue
        if draw(st.booleans()):
            fields = fields | {"slot": draw(st.sampled_from([*RULES]))}
        events.append(kind(draw(items | st.none() if kind is order else items), at, **fields))
    return events


@settings(max_examples=600)
@given(crowded_events(), st.randoms(use_true_random=True))
def test_shuffling_duplicating_and_rebatching_change_neither_counts_nor_histories(events, random):
    delivered = events + random.choices(events, k=random.randrange(len(events)))
    random.shuffle(delivered)
    user, arrived = User(length=3), NOW
    while delivered:
        size = random.randint(1, 6)
        user.add(*delivered[:size], arrived=arrived)
        delivered, arrived = delivered[size:], arrived + random.randrange(MINUTE)

    expected = expect(events, RULES, length=3)
    for later in 0, 80 * MINUTE, 3 * HOUR, 7 * DAY + 70 * MINUTE, 9 * DAY:
        user.add(arrived=arrived + later)
        for slot in RULES:
            assert user.counts(slot) == expected.counts.get(slot, {})
            nothing = {"clicked": [], "skipped": []}
            assert user.history(slot) == expected.histories.get((slot, "u"), nothing)
    assert not user.ledger


@settings(max_examples=200)
@given(crowded_events(), st.randoms(use_true_random=True))
def test_closing_ledgers_sooner_or_later_changes_nothing_even_for_late_events(events, random):
    prompt, trailing, arrived = User(), User(), NOW
    random.shuffle(events)
    for event in events:
        arrived += random.choice([MINUTE, 40 * MINUTE, 3 * DAY])
        prompt.add(event, arrived=arrived)
        trailing.add(event, arrived=arrived, horizon=0)
    for slot in RULES:
        assert (prompt.counts(slot), prompt.history(slot)) == (
            trailing.counts(slot),
            trailing.history(slot),
        )
