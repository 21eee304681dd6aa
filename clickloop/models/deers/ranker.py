"""Answers requests from a published model. It needs no torch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clickloop.models.choice import Choice
from clickloop.models.deers.arrays import Floats, Ints
from clickloop.models.deers.exploration import draw, novelty
from clickloop.models.deers.model import refusing_damage, unpack
from clickloop.models.deers.operations import numpy_settings
from clickloop.models.deers.q_function import Candidates, FrozenNetwork, Items, States
from clickloop.models.deers.rates import CLICKS
from clickloop.models.deers.recall import Recall
from clickloop.models.deers.shelf import Offer, Shelf, Stock

Sequences = tuple[Sequence[str], Sequence[str]]  # clicked and skipped, oldest first
Histories = Sequence[Sequences]
PAIRS_AT_ONCE = 4_096  # of a state and an item: more would not stay in the processor's cache
_FIELDS = len(Items._fields)


class Question(NamedTuple):
    history: Sequences
    offer: Offer
    k: int


class Ranker:
    """Never changes once built, so threads may share it.

    Raises BadInput if `weights` are damaged, not finite or in a newer format.
    """

    @numpy_settings()
    def __init__(self, weights: bytes) -> None:
        self._header, tensors, self._counted = unpack(weights)
        self._hyperparameters = self._header.hyperparameters
        self.recall_size = self._hyperparameters.recall_size
        self._network = FrozenNetwork(self._hyperparameters, tensors)
        self._item_numbers = _numbered(self._header.items)
        self._category_numbers = _numbered(self._header.categories)
        with refusing_damage():  # a weight that is missing or misshapen shows when it is used
            self._new_user = self._states([((), ())], {})
            self._q(self._new_user, [self._stock([""], {})])

    @numpy_settings()
    def prepare(self, items: Sequence[str], categories: Mapping[str, str]) -> Shelf:
        """Takes time in proportion to `items`. `categories` is kept, to place history items too."""
        if len(items) <= self.recall_size:
            stock = self._stock(items, categories)
            return Shelf(categories, stock, self._candidates([stock]) if items else None, None)
        starts = range(0, len(items), PAIRS_AT_ONCE)  # in parts, which also lets other threads run
        parts = [self._stock(items[at : at + PAIRS_AT_ONCE], categories) for at in starts]
        q = np.concatenate([self._q(self._new_user, [part])[0] for part in parts])
        stock = Stock.joined(parts)
        described = Items(*stock.described.T)
        embedded = np.flatnonzero(described.item_row)
        embeddings = self._network.embed(Items(*stock.described[embedded].T))
        return Shelf(categories, stock, None, Recall(described.category, q, embedded, embeddings))

    def offer(self, shelf: Shelf, allowed: Ints, extra: Sequence[str] = ()) -> Offer:
        """Of the shelf's `allowed` indices, ascending, and of `extra` items that are not on it."""
        return Offer(shelf, allowed, self._stock(extra, shelf.categories) if extra else None)

    def choose(
        self,
        shelf: Shelf,
        clicked: Sequence[str],
        skipped: Sequence[str],
        allowed: NDArray[np.intp] | None,
        k: int,
        rng: np.random.Generator,
    ) -> Choice:
        """Up to `k` items of the shelf, or of its distinct indices in `allowed`."""
        return self.choose_for_many(shelf, [(clicked, skipped)], allowed, k, rng)[0]

    def choose_for_many(
        self,
        shelf: Shelf,
        histories: Histories,
        allowed: NDArray[np.intp] | None,
        k: int,
        rng: np.random.Generator,
    ) -> list[Choice]:
        """`choose` for several users."""
        offer = Offer(shelf, np.arange(shelf.size) if allowed is None else np.sort(allowed))
        return self.answer(shelf, [Question(history, offer, k) for history in histories], rng)

    @numpy_settings()
    def answer(
        self, shelf: Shelf, questions: Sequence[Question], rng: np.random.Generator
    ) -> list[Choice]:
        """Several questions about one shelf cost a fraction of what they would one by one."""
        if not questions:
            return []
        states = self._states([question.history for question in questions], shelf.categories)
        shortlists = [self._shortlist(each, states, user) for user, each in enumerate(questions)]
        q = dict(self._scored(shelf, states, [each.offer for each in questions], shortlists))
        return [
            self._choice(each, states, user, shortlists[user], q[user], rng)
            if min(each.k, len(each.offer)) > 0
            else Choice([], [], [])
            for user, each in enumerate(questions)
        ]

    @numpy_settings()
    def q_values(
        self, histories: Histories, lists: Sequence[Sequence[str]], categories: Mapping[str, str]
    ) -> list[Floats]:
        """Q for each user's own list of items, without exploration or optimism."""
        stocks = {
            user: self._stock(items, categories, is_optimistic=False)
            for user, items in enumerate(lists)
            if items
        }
        q = dict(self._q_of_each(self._states(histories, categories), stocks))
        return [q.get(user, np.zeros(0, np.float32)) for user in range(len(lists))]

    def _choice(
        self,
        question: Question,
        states: States,
        user: int,
        shortlist: Ints | None,
        q: Floats,
        rng: np.random.Generator,
    ) -> Choice:
        offer, exploration = question.offer, self._hyperparameters.exploration
        k = min(question.k, len(offer))
        top = _top(q, k)
        best = chosen = (offer.indices if shortlist is None else shortlist)[top]
        scores = q[top]
        if rng.random() < exploration:
            places = draw(offer.chances(k), k, rng)
            chosen = offer.indices[places]
            if shortlist is None:
                scores = q[places]
            else:
                scores = self._q(states.take([user]), [offer.stock(chosen)])[0]
        propensities = exploration / k * offer.chances_of(chosen, k)
        propensities += (1 - exploration) * (chosen == best)
        return Choice(chosen.tolist(), scores.tolist(), propensities.tolist())

    def _shortlist(self, question: Question, states: States, user: int) -> Ints | None:
        """The items that it is worth scoring, unless that is all of them."""
        offer, size = question.offer, max(question.k, self.recall_size)
        if offer.shelf.recall is None or offer.on_shelf <= size:
            return None
        liked, taste = states.category[user, 0], states.taste[user, 0]
        recalled = offer.shelf.recall.shortlist(size, offer.is_allowed, liked, taste)
        return np.append(recalled, offer.extra_indices)

    def _scored(
        self, shelf: Shelf, states: States, offers: list[Offer], shortlists: list[Ints | None]
    ) -> Iterator[tuple[int, Floats]]:
        """Each user's Q values. To score the whole shelf is quicker than to pick out most of it."""
        sharing, stocks = [], {}
        for user, offer in enumerate(offers):
            if shelf.candidates and not offer.extra and 3 * len(offer) >= 2 * shelf.size:
                sharing.append(user)
            elif len(offer):
                stocks[user] = offer.stock(shortlists[user])
        yield from self._q_of_each(states, stocks)
        while sharing and shelf.candidates:
            users = _take_group(sharing, shelf.size)
            q = self._network.score(states.take(np.array(users)), shelf.candidates)
            for user, row in zip(users, q, strict=True):
                yield user, row.take(offers[user].allowed)

    def _q_of_each(self, states: States, stocks: dict[int, Stock]) -> Iterator[tuple[int, Floats]]:
        """For each user's own stock. Those of like size are padded to share a pass."""
        sizes = {user: len(stock.novelty) for user, stock in stocks.items()}
        waiting = sorted(sizes, key=sizes.__getitem__)
        while waiting:
            users = _take_group(waiting, sizes[waiting[-1]])
            q = self._q(states.take(np.array(users)), [stocks[user] for user in users])
            yield from ((user, row[: sizes[user]]) for user, row in zip(users, q, strict=True))

    def _q(self, states: States, stocks: Sequence[Stock]) -> Floats:
        q: Floats = self._network.score(states, self._candidates(stocks))
        return q

    def _candidates(self, stocks: Sequence[Stock]) -> Candidates:
        shape = len(stocks), max(len(stock.novelty) for stock in stocks)
        described = np.zeros((_FIELDS, *shape), np.int64)
        rates = np.zeros((*shape, stocks[0].rates.shape[1]), np.float32)
        for row, stock in enumerate(stocks):
            described[:, row, : len(stock.rates)] = stock.described.T
            rates[row, : len(stock.rates)] = stock.rates
        return self._network.encode_candidates(Items(*described), rates)

    def _states(self, histories: Histories, categories: Mapping[str, str]) -> States:
        length = self._hyperparameters.history_length
        items: list[str | None] = []
        for history in histories:
            for sequence in history:
                items += [None] * (length - len(sequence))
                items += sequence[-length:]
        described = self._described(items, categories).reshape(_FIELDS, -1, 2, length)
        return self._network.encode_states(Items(*described))

    def _described(self, items: Sequence[str | None], categories: Mapping[Any, str]) -> Ints:
        """The fields of `Items`, [4, n]. A hash serves as identity: it is only ever compared."""
        named = [*map(categories.get, items)]
        fields = chain(
            [0 if item is None else hash(item) ^ len(item) or 1 for item in items],
            [0 if name is None else hash(name) ^ len(name) or 1 for name in named],
            _numbers(self._header.item_rows, items),
            _numbers(self._header.category_rows, named),
        )
        return np.fromiter(fields, np.int64, _FIELDS * len(items)).reshape(_FIELDS, -1)

    def _stock(
        self, items: Sequence[str], categories: Mapping[str, str], is_optimistic: bool = True
    ) -> Stock:
        """An item without counts has its category's rates."""
        counted = self._counted
        item = np.fromiter(_numbers(self._item_numbers, items), np.intp)
        category = np.fromiter(
            _numbers(self._category_numbers, map(categories.get, items)), np.intp
        )
        rates = np.where(item[:, None], counted.item_rates[item], counted.category_rates[category])
        if is_optimistic:
            rates[:, CLICKS] += self._hyperparameters.optimism * counted.click_doubt[item]
        described = self._described(items, categories).T.copy()
        return Stock(described, rates, novelty(counted.shown[item].astype(np.float64)))


def _top(q: Floats, k: int) -> Ints:
    if k == 1:
        return np.array([q.argmax()])
    top = np.argpartition(-q, k - 1)[:k]
    return top[np.argsort(-q[top], kind="stable")]


def _take_group(waiting: list[int], items_each: int) -> list[int]:
    """Remove and return the last of them, as many as go into one pass."""
    group = waiting[-max(PAIRS_AT_ONCE // items_each, 1) :]
    del waiting[-len(group) :]
    return group


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, start=1)}


def _numbers(numbered: Mapping[Any, int], names: Iterable[str | None]) -> Iterator[int]:
    return map(numbered.get, names, repeat(0))
