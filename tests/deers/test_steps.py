"""Visits, transitions and competitors, value by value."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clickloop.models.deers.rates import RATES, count_rates
from clickloop.models.deers.replay import Replay, StepCache
from clickloop.models.deers.steps import (
    CLICK,
    ENDS,
    GOES_ON,
    NO_COMPETITOR,
    OPEN,
    ORDER,
    SKIP,
    Numbering,
    Steps,
    competitors,
    steps_of,
)
from clickloop.models.history import Feedback, History, Showing
from clickloop.models.trail import Trail

GAP = 100


def shown(ts: int, items: str, decision: str | None = None, **clicked_at: int) -> Showing:
    """Each letter is an item; `a=5` is a click on a at time 5."""
    feedback = {items.index(item): Feedback(time) for item, time in clicked_at.items()}
    return Showing(ts * 1000 + ord(items[0]), ts, "feed", list(items), feedback, decision)


def trail_of(*showings: Showing) -> Trail:
    return Trail(History(), list(showings), arrived=1_000)


def spelled(steps: Steps, numbers: Numbering) -> list[tuple[str, ...]]:
    names = ["", *numbers]
    return [
        tuple("".join(names[number] for number in sequence) for sequence in state)
        for state in steps.state
    ]


def test_a_state_holds_no_sibling_and_no_later_click() -> None:
    numbers = Numbering()
    trail = trail_of(shown(10, "abc", b=25), shown(20, "d", d=21), shown(30, "e"))
    trail.showings[1].feedback[0] = Feedback(21, ordered_at=22)
    steps = steps_of(trail, GAP, 3, numbers)
    assert spelled(steps, numbers) == [("", ""), ("", "cba"), ("bd", "ca")]
    assert steps.size.tolist() == [3, 1, 1]
    assert steps.feedback.tolist() == [SKIP, CLICK, SKIP, ORDER, SKIP]


def test_single_showings_that_share_a_decision_or_a_time_are_one_list() -> None:
    numbers = Numbering()
    trail = trail_of(shown(1, "a", "d1"), shown(2, "b", "d1"), shown(5, "c"), shown(5, "d"))
    steps = steps_of(trail, GAP, 3, numbers)
    assert steps.size.tolist() == [2, 2]
    assert spelled(steps, numbers) == [("", ""), ("", "ab")]


def test_an_outcome_without_an_impression_only_enters_the_history() -> None:
    numbers = Numbering()
    stand_in = shown(90, "x", x=90)
    stand_in.shown = False
    steps = steps_of(trail_of(shown(1, "a"), stand_in, shown(150, "b")), GAP, 3, numbers)
    assert spelled(steps, numbers) == [("", ""), ("x", "a")]
    assert steps.sequel.tolist() == [ENDS, OPEN]


def test_a_gap_ends_a_visit_but_only_the_arrival_clock_ends_the_last() -> None:
    trail = trail_of(shown(1, "a"), shown(GAP, "b"), shown(2 * GAP, "c"))
    cache = StepCache(3)
    for clock, last in ((1_000 + GAP - 1, OPEN), (1_000 + GAP, ENDS), (1_000, OPEN)):
        steps = cache.steps([(trail, clock)], GAP)
        assert steps is not None
        assert steps.sequel.tolist() == [GOES_ON, ENDS, last]


showings = st.builds(
    lambda key, ts, items, delays, position, is_shown: Showing(
        key,
        ts,
        "feed",
        items,
        {index: Feedback(ts + delay) for index, delay in delays.items() if index < len(items)},
        position=position,
        shown=is_shown,
    ),
    st.sampled_from([1, 2, 65_537]),
    st.integers(0, 12),
    st.lists(st.sampled_from("abcd"), min_size=1, max_size=3),
    st.dictionaries(st.integers(0, 2), st.integers(-2, 6)),
    st.integers(0, 1),
    st.booleans(),
)


@settings(deadline=None, derandomize=True)
@given(st.lists(showings, max_size=4), st.lists(showings, max_size=10))
def test_states_equal_the_history_that_serving_had(old: list[Showing], new: list[Showing]) -> None:
    trail = Trail(History().extended(old, 3), sorted(new, key=lambda showing: showing.ts), 0)
    numbers = Numbering()
    steps = steps_of(trail, GAP, 3, numbers)
    histories = [trail.opening.extended(new, 3, before=ts) for ts in steps.ts.tolist()]
    assert spelled(steps, numbers) == [
        ("".join(history.clicked_items), "".join(history.skipped_items)) for history in histories
    ]


def test_a_competitor_is_the_nearest_of_the_visit_and_category_with_other_feedback() -> None:
    none = NO_COMPETITOR
    rows = [  # visit, category, feedback, ts, item; then the competitor
        (0, 1, SKIP, 0, 1, 2),
        (0, 2, SKIP, 9, 2, none),
        (0, 1, CLICK, 10, 3, 3),
        (0, 1, SKIP, 12, 4, 2),
        (0, 1, SKIP, 19, 5, 5),
        (0, 1, ORDER, 20, 6, 4),
        (1, 2, CLICK, 21, 7, none),
        (1, 2, SKIP, 22, 7, none),
    ]
    *columns, expected = np.array(rows).T
    assert competitors(*columns).tolist() == expected.tolist()


def test_the_rates_that_an_impression_trains_on_ignore_its_own_feedback_and_later_ones() -> None:
    def click_rates(clicked: list[bool]) -> list[float]:
        # b mirrors a, which keeps the overall rate and the prior the same.
        showings = [
            shown(ts, "ab", **{"a" if did else "b": ts}) for ts, did in enumerate(clicked, 1)
        ]
        numbers = Numbering()
        replay = Replay(steps_of(trail_of(*showings), GAP, 3, numbers), numbers, {})
        return list(replay.rates.when_shown[::2, 0])

    early, late = click_rates([True] * 9 + [False, True]), click_rates([True] * 10 + [False])
    assert early[:10] == late[:10]
    assert early[0] == 0
    assert early[10] < late[10]


def test_a_much_shown_favourite_does_not_speak_for_its_category() -> None:
    item = np.repeat(np.arange(11), [10_000] + [100] * 10)
    turn = np.arange(len(item))
    clicked = turn % np.where(item == 0, 2, 10) == 0  # the favourite's rate is 0.5, the rest's 0.1
    trials = np.ones((len(item), RATES), dtype=bool)
    rates = count_rates(item, np.zeros(11, dtype=int), turn, trials, trials * clicked[:, None])
    of_a_new_item = 1 / (1 + np.exp(-rates.overall - rates.of_category[0]))
    assert of_a_new_item == pytest.approx((0.5 + 10 * 0.1) / 11, abs=0.01)
