"""What a trained model answers."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pytest
from msgspec.structs import replace

from clickloop.models.choice import Choice
from clickloop.models.deers import exploration, model
from clickloop.models.deers.exploration import Lottery, inclusion_chances
from clickloop.models.deers.ranker import Question, Ranker
from clickloop.models.deers.recall import Recall
from clickloop.models.deers.shelf import Remainder, Shelf
from clickloop.models.deers.stockist import Histories

if TYPE_CHECKING:
    from tests.deers.conftest import Log

LIKES_FILMS = ["film1", "film2", "film3"], ["book1", "game1", "book2"]
LIKES_BOOKS = ["book1", "book2", "book3"], ["film1", "game1", "film2"]


def answers_to(
    ranker: Ranker, shelf: Shelf, histories: Histories, k: int, allowed: Iterable[int] | None = None
) -> list[Choice]:
    indices = np.array(range(shelf.size) if allowed is None else sorted(allowed), np.intp)
    questions = [Question(history, ranker.offer(shelf, indices), k) for history in histories]
    return ranker.answer(shelf, questions, np.random.default_rng(0))


@pytest.fixture(scope="module")
def greedy(weights: bytes) -> Ranker:
    loaded = model.from_bytes(weights)
    loaded.header.hyperparameters = replace(
        loaded.header.hyperparameters, exploration=0.0, optimism=0.0
    )
    return Ranker(model.to_bytes(loaded))


def test_users_get_their_own_category_with_scores_that_are_q(greedy: Ranker, log: "Log") -> None:
    items = list(log.categories)
    shelf = greedy.prepare(items, log.categories)
    for history, liked in ((LIKES_FILMS, "film"), (LIKES_BOOKS, "book")):
        (choice,) = answers_to(greedy, shelf, [history], 3)
        chosen = [items[index] for index in choice.indices]
        assert [log.categories[item] for item in chosen] == [liked] * 3
        assert choice.propensities == [1, 1, 1]
        assert choice.scores == sorted(choice.scores, reverse=True)
        q = greedy.q_values([history], [chosen], log.categories)[0]
        assert choice.scores == pytest.approx(q, rel=1e-5)


def test_items_never_seen_are_placed_by_their_category(greedy: Ranker) -> None:
    categories = {f"new {kind} {n}": kind for kind in ("book", "film") for n in range(4)}
    shelf = greedy.prepare(["new book 0", "new film 0", "uncategorised"], categories)
    for best, kind in enumerate(("book", "film")):
        clicked = [f"new {kind} {n}" for n in (1, 2, 3)]
        assert answers_to(greedy, shelf, [(clicked, [])], 1)[0].indices == [best]


@pytest.mark.parametrize("allowed", [None, [], [5], [20, 3, 9]])
def test_an_answer_is_distinct_allowed_and_short_if_need_be(
    weights: bytes, log: "Log", allowed: list[int] | None
) -> None:
    ranker = Ranker(weights)
    shelf = ranker.prepare(list(log.categories), log.categories)
    histories = [(["film1"] * 50, [])] * 20
    for choice in answers_to(ranker, shelf, histories, 30, allowed):
        assert sorted(choice.indices) == sorted(range(24) if allowed is None else allowed)


def test_an_empty_shelf_gives_an_empty_answer(greedy: Ranker) -> None:
    shelf = greedy.prepare([], {})
    assert answers_to(greedy, shelf, [([], [])], 1) == [([], [], [])]


@pytest.mark.parametrize("k", [1, 3])
def test_propensities_match_frequencies_and_favour_new_items(
    weights: bytes, log: "Log", k: int
) -> None:
    ranker, answers = Ranker(weights), 4_000
    items = ["film4", "film5", "film6", "book4", "game4", "new book"]
    shelf = ranker.prepare(items, log.categories | {"new book": "book"})
    seen: Counter[tuple[int, int]] = Counter()
    stated: dict[tuple[int, int], float] = {}
    histories = [LIKES_FILMS] * answers
    for choice in answers_to(ranker, shelf, histories, k):
        for place, propensity in zip(enumerate(choice.indices), choice.propensities, strict=True):
            seen[place] += 1
            assert stated.setdefault(place, propensity) == propensity
    assert len(seen) == k * len(items)
    assert sum(stated.values()) == pytest.approx(k)
    for place, chance in stated.items():
        error = (chance * (1 - chance) / answers) ** 0.5
        assert seen[place] / answers == pytest.approx(chance, abs=4 * error)
    assert stated[0, items.index("new book")] > 2 * stated[0, items.index("book4")]


def test_an_item_too_heavy_to_draw_in_proportion_is_drawn_exactly_once() -> None:
    chances = inclusion_chances(np.array([100.0, 1, 1, 1]), 3)
    assert chances == pytest.approx([1, 2 / 3, 2 / 3, 2 / 3])
    rng = np.random.default_rng(0)
    for _ in range(100):
        drawn = set(Lottery(chances, 3, rng).draw(rng).tolist())
        assert len(drawn) == 3
        assert 0 in drawn


def test_a_large_offer_that_is_used_again_keeps_its_chances_for_each_k(
    weights: bytes, log: "Log", monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(exploration, "ITEMS_PER_DRAW", 1)
    ranker, rng, draws = Ranker(weights), np.random.default_rng(0), 3_000
    shelf = ranker.prepare([*log.categories, "new"], log.categories)
    offer = ranker.offer(shelf, np.arange(shelf.size))
    for k in 3, 2:
        answers = [offer.draw(k, rng) for _ in range(draws)]
        shares = np.bincount(np.concatenate(answers)) / draws
        assert shares == pytest.approx(offer.chances(k), abs=0.03)
        assert len({frozenset(each) for each in answers}) > 4 * shelf.size


def test_recall_finds_the_best_of_a_large_shelf_within_what_is_allowed(
    greedy: Ranker, log: "Log"
) -> None:
    categories = {f"extra{n}": ("book", "game", None)[n % 3] or f"niche{n}" for n in range(3_000)}
    categories |= log.categories
    items = list(categories)
    shelf = greedy.prepare(items, categories)
    q = greedy.q_values([LIKES_FILMS], [items], categories)[0]
    for allowed in (np.arange(len(items)), np.arange(1, len(items), 2)):
        (choice,) = answers_to(greedy, shelf, [LIKES_FILMS], 2, allowed)
        assert choice.indices == allowed[np.argsort(-q[allowed])[:2]].tolist()


def test_unlike_questions_get_together_what_each_would_get_alone(
    greedy: Ranker, log: "Log"
) -> None:
    items, rng = list(log.categories), np.random.default_rng(0)
    extra = {"new film": "film", "new book": "book"}
    categories = log.categories | extra
    shelf = greedy.prepare(items, categories)
    pools = [(range(24), []), (range(3, 24), []), ([2, 9], []), ([], []), ([1, 17], [*extra])]
    asked = [(history, *pool) for history in (LIKES_FILMS, LIKES_BOOKS) for pool in pools]
    questions = [
        Question(history, greedy.offer(shelf, np.array(allowed, np.intp), others), 3)
        for history, allowed, others in asked
    ]
    choices = greedy.answer(shelf, questions, rng)
    for (history, allowed, others), choice in zip(asked, choices, strict=True):
        names = [items[index] for index in allowed] + others
        (q,) = greedy.q_values([history], [names], categories)
        best = np.argsort(-q)[:3]
        assert [(items + others)[index] for index in choice.indices] == [names[i] for i in best]
        assert choice.scores == pytest.approx(q[best], rel=1e-5)


def test_an_item_off_a_large_shelf_competes_with_those_recalled(greedy: Ranker, log: "Log") -> None:
    categories = {f"extra{n}": "book" for n in range(100)}
    shelf = greedy.prepare(list(categories), log.categories | categories | {"new film": "film"})
    question = Question(LIKES_FILMS, greedy.offer(shelf, np.arange(50, 100), ["new film"]), 5)
    (choice,) = greedy.answer(shelf, [question], np.random.default_rng(0))
    assert choice.indices[0] == 100
    assert all(50 <= index < 100 for index in choice.indices[1:])


@pytest.mark.parametrize("extras", [0, 100], ids=["all scored", "recalled"])
@pytest.mark.parametrize("k", [1, 5, 20])
def test_an_offer_less_some_items_is_the_offer_of_the_rest(
    weights: bytes, log: "Log", extras: int, k: int
) -> None:
    ranker, items = Ranker(weights), [*log.categories, *map(str, range(extras)), "new"]
    shelf = ranker.prepare(items, log.categories)
    less = Remainder(ranker.offer(shelf, np.arange(2, len(items))), np.array([1, 9, 10]))
    rest = ranker.offer(shelf, np.setdiff1d(np.arange(2, len(items)), [9, 10]))
    assert less.chances_of(rest.indices, k) == pytest.approx(rest.chances(k))
    ones, others = (
        ranker.answer(shelf, [Question(LIKES_FILMS, offer, k)] * 10, np.random.default_rng(0))
        for offer in (less, rest)
    )
    for one, other in zip(ones, others, strict=True):
        assert (one.indices, one.scores) == (other.indices, other.scores)
        assert one.propensities == pytest.approx(other.propensities)


@pytest.mark.parametrize(("size", "clicks"), [(16, 10), (256, 200)])
def test_recall_fills_a_shortlist_when_all_clicks_are_of_one_category(size, clicks) -> None:
    rng, items = np.random.default_rng(0), 2_000
    recall = Recall(np.ones(items, int), rng.random(items), np.arange(50), rng.random((50, 4)))
    found = recall.shortlist(size, np.ones(items, bool), np.ones(clicks, int), np.ones(4))
    assert len(set(found.tolist())) == size
