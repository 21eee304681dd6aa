"""Answers requests from a published model. It needs no torch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from clickloop.models.choice import Choice
from clickloop.models.deers.arrays import Floats, Ints
from clickloop.models.deers.frozen import FrozenNetwork
from clickloop.models.deers.model import refusing_damage, unpack
from clickloop.models.deers.operations import NUMPY, with_numpy_settings
from clickloop.models.deers.q_function import CATEGORY, Candidates, States
from clickloop.models.deers.rates import RATES
from clickloop.models.deers.recall import Recall
from clickloop.models.deers.shelf import Offer, Shelf
from clickloop.models.deers.stockist import Directory, Histories, Rows, Sequences, Stock, Stockist

PAIRS_AT_ONCE = 4_096  # of a state and an item: more would not stay in the processor's cache


class Question(NamedTuple):
    history: Sequences
    offer: Offer
    k: int


class Ranker:
    """Threads may share it.

    Raises BadInput if `weights` are damaged, not finite or in a newer format.
    """

    @with_numpy_settings
    def __init__(self, weights: bytes) -> None:
        self._header, tensors, counted = unpack(weights)
        self._hyperparameters = self._header.hyperparameters
        self.recall_size = self._hyperparameters.recall_size
        with refusing_damage():  # a weight that is missing or misshapen shows when it is used
            self._network = FrozenNetwork(self._hyperparameters, tensors)
            self._stockist = Stockist(self._header, counted, self._network)
            directory = Directory(self._header, {})
            self._new_user = self._states([((), ())], directory)
            self._q(self._new_user, [self._stock([""], directory).rows])

    @with_numpy_settings
    def prepare(self, items: Sequence[str], categories: Mapping[str, str]) -> Shelf:
        """Takes time in proportion to `items`. `categories` is kept, to place history items too."""
        directory = Directory(self._header, categories)
        if len(items) <= self.recall_size:
            stock = self._stock(items, directory)
            return Shelf(directory, stock, self._candidates([stock.rows]) if items else None, None)
        starts = range(0, len(items), PAIRS_AT_ONCE)  # in parts, which also lets other threads run
        parts = [self._stock(items[at : at + PAIRS_AT_ONCE], directory) for at in starts]
        q = np.concatenate([self._q(self._new_user, [part.rows])[0] for part in parts])
        stock = Stock.joined(parts)
        embedded = np.flatnonzero([item in self._header.item_rows for item in items])
        keys, inputs, _ = self._stockist.features(stock.rows)
        recall = Recall(keys[:, CATEGORY], q, embedded, inputs[embedded, :-RATES])
        return Shelf(directory, stock, None, recall)

    def offer(self, shelf: Shelf, allowed: Ints, extra: Sequence[str] = ()) -> Offer:
        """Of the shelf's `allowed` indices, ascending, and of `extra` items that are not on it."""
        return Offer(shelf, allowed, self._stock(extra, shelf.directory) if extra else None)

    @with_numpy_settings
    def answer(
        self, shelf: Shelf, questions: Sequence[Question], rng: np.random.Generator
    ) -> list[Choice]:
        """Several questions about one shelf cost a fraction of what they would one by one."""
        if not questions:
            return []
        states = self._states([question.history for question in questions], shelf.directory)
        shortlists = [self._shortlist(each, states, user) for user, each in enumerate(questions)]
        q = dict(self._scored(shelf, states, [each.offer for each in questions], shortlists))
        return [
            self._choice(each, states, user, shortlists[user], q[user], rng)
            if each.k > 0 and user in q
            else Choice([], [], [])
            for user, each in enumerate(questions)
        ]

    @with_numpy_settings
    def q_values(
        self, histories: Histories, lists: Sequence[Sequence[str]], categories: Mapping[str, str]
    ) -> list[Floats]:
        """Q for each user's own list of items, without exploration or optimism."""
        directory = Directory(self._header, categories)
        states, q = self._states(histories, directory), [np.zeros(0, np.float32)] * len(lists)
        for users in _passes({user: len(items) for user, items in enumerate(lists) if items}):
            rows = [self._stockist.stock(lists[user], directory, optimism=0).rows for user in users]
            for user, row in zip(users, self._q(_of(states, users), rows), strict=True):
                q[user] = row[: len(lists[user])]
        return q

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
            places = offer.draw(k, rng)
            chosen = offer.indices[places]
            if shortlist is None:
                scores = q[places]
            else:
                scores = self._q(_of(states, [user]), [offer.rows(chosen)])[0]
        indices = chosen.tolist()
        by_place = zip(offer.chances_of(chosen, k), indices, best.tolist(), strict=True)
        propensities = [
            exploration / k * chance + (1 - exploration) * (index == best_there)
            for chance, index, best_there in by_place
        ]
        return Choice(indices, scores.tolist(), propensities)

    def _shortlist(self, question: Question, states: States, user: int) -> Ints | None:
        """The items that it is worth scoring, unless that is all of them."""
        offer, size = question.offer, max(question.k, self.recall_size)
        if offer.shelf.recall is None or offer.on_shelf <= size:
            return None
        liked, taste = states.keys[user, 0, CATEGORY], states.taste[user, 0]
        recalled = offer.shelf.recall.shortlist(size, offer.is_allowed, liked, taste)
        return offer.with_extras(recalled)

    def _scored(
        self, shelf: Shelf, states: States, offers: list[Offer], shortlists: list[Ints | None]
    ) -> Iterator[tuple[int, Floats]]:
        """Each user's Q values. To score the whole shelf is quicker than to pick out most of it."""
        sharing, picking = {}, {}
        for user, (offer, shortlist) in enumerate(zip(offers, shortlists, strict=True)):
            if shelf.candidates and not offer.extra and 3 * offer.on_shelf >= 2 * shelf.size:
                sharing[user] = shelf.size
            elif size := len(offer if shortlist is None else shortlist):
                picking[user] = size
        for users in _passes(picking):
            rows = [offers[user].rows(shortlists[user]) for user in users]
            q = self._q(_of(states, users), rows)
            for row, user in enumerate(users):
                yield user, q[row, : picking[user]]
        for users in _passes(sharing):
            assert shelf.candidates
            q = self._network.score(_of(states, users), shelf.candidates)
            for row, user in enumerate(users):
                is_whole = offers[user].on_shelf == shelf.size
                yield user, q[row] if is_whole else q[row].take(offers[user].allowed)

    def _q(self, states: States, lists: Sequence[Rows]) -> Floats:
        q: Floats = self._network.score(states, self._candidates(lists))
        return q

    def _candidates(self, lists: Sequence[Rows]) -> Candidates:
        return self._network.encode_features(self._stockist.side_by_side(lists))

    def _states(self, histories: Histories, directory: Directory) -> States:
        return self._network.encode_states(directory.histories(histories))

    def _stock(self, items: Sequence[str], directory: Directory) -> Stock:
        return self._stockist.stock(items, directory, self._hyperparameters.optimism)


def _top(q: Floats, k: int) -> Ints:
    if k == 1:
        return np.array([q.argmax()])
    worse = -q
    top = worse.argpartition(k - 1)[:k]
    return top[worse[top].argsort(kind="stable")]


def _passes(sizes: dict[int, int]) -> Iterator[list[int]]:
    """Groups users, each with so many items to score. Those of like size share a pass."""
    waiting = sorted(sizes, key=sizes.__getitem__)
    while waiting:
        users = waiting[-max(PAIRS_AT_ONCE // sizes[waiting[-1]], 1) :]
        del waiting[-len(users) :]
        yield sorted(users)


def _of(states: States, users: list[int]) -> States:
    """`users` ascend."""
    return states if len(users) == len(states.taste) else states.take(np.array(users), NUMPY)
