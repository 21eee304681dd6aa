"""Runs a policy in the simulated shop, in process, learning as it goes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count, cycle, islice
from typing import Protocol

import numpy as np

from clickloop.clock import MINUTE, SECOND
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.learner import Learner
from clickloop.models.deers.ranker import Question, Ranker
from clickloop.models.deers.stockist import Histories
from clickloop.models.history import Feedback, History, Showing
from clickloop.models.trail import Trail
from clickloop.producers.shop import Reaction, Shop

VISIT_GAP = 30 * MINUTE
HISTORY_LENGTH = Hyperparameters().history_length
CUSTOMERS = 2_000
AT_ONCE = 50  # visits in progress
FIRST_ROUND, LONGEST_ROUND = 1_000, 5_000  # impressions between rounds of training


class Customer:
    """One customer's history and trail, kept as the DEERS worker would."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.history = History()
        self.trail = Trail(History(), [], 0)
        self._unrecorded: list[Showing] = []
        self._clock = 0
        self._is_away = False

    def see(self, key: int, items: list[str], reactions: list[Reaction], leaves: bool) -> None:
        ts = self._clock = max(self._clock, key) + 10 * SECOND
        feedback = {
            index: Feedback(ts + SECOND, ts + 2 * SECOND if reaction.ordered else None)
            for index, reaction in enumerate(reactions)
            if reaction.clicked
        }
        showing = Showing(key, ts, "shop", items, feedback, arrived=key)
        self.history = self.history.extended([showing], HISTORY_LENGTH)
        self._unrecorded.append(showing)
        self._clock += leaves * VISIT_GAP
        self._is_away = leaves

    def trail_and_clock(self) -> tuple[Trail, int]:
        if self._unrecorded:
            self.trail = Trail(self.trail.opening, self.trail.showings, self.trail.arrived)
            self.trail.record(self._unrecorded, [], HISTORY_LENGTH)
            self._unrecorded = []
        return self.trail, self.trail.arrived + self._is_away * VISIT_GAP

    def double(self) -> "Customer":
        """The same customer, whose visits leave no mark on this one."""
        double = Customer(self.number)
        double.history, double._clock = self.history, self._clock
        return double


class Policy(Protocol):
    def choose(self, histories: Histories, k: int) -> list[list[str]]: ...

    def observe(self, user: int, items: list[str], reactions: list[Reaction]) -> None:
        """The reactions to the list at index `user` of the last `choose`."""

    def train(self, customers: Sequence[Customer]) -> None: ...


class Thompson:
    """The textbook rule, on clicks."""

    def __init__(self, shop: Shop, seed: int) -> None:
        self._items = list(shop.products)
        self._index = {item: index for index, item in enumerate(self._items)}
        self._counts = np.ones((2, len(self._items)))  # failures and successes
        self._rng = np.random.default_rng(seed)

    def choose(self, histories: Histories, k: int) -> list[list[str]]:
        # A draw for each of 100,000 items and each user is too slow: there, users share one.
        users = len(histories) if len(self._items) <= 1_000 else 1
        draws = self._rng.beta(self._counts[1], self._counts[0], (users, len(self._items)))
        best = np.argsort(-draws, axis=1)[:, :k].tolist()
        return [[self._items[i] for i in best[user % users]] for user in range(len(histories))]

    def observe(self, user: int, items: list[str], reactions: list[Reaction]) -> None:
        for item, reaction in zip(items, reactions, strict=True):
            self._counts[int(reaction.clicked), self._index[item]] += 1

    def train(self, customers: Sequence[Customer]) -> None:
        pass


class Deers:
    """The production learner and ranker. Until the first model, Thompson sampling serves."""

    def __init__(self, shop: Shop, seed: int, hyperparameters: Hyperparameters) -> None:
        self._items, self._categories = list(shop.products), dict(shop.catalogue)
        self._learner = Learner(hyperparameters, seed)
        self._fallback = Thompson(shop, seed)
        self._ranker: Ranker | None = None
        self._rng = np.random.default_rng(seed)

    def choose(self, histories: Histories, k: int) -> list[list[str]]:
        if self._ranker is None:
            return self._fallback.choose(histories, k)
        offer = self._ranker.offer(self._shelf, np.arange(self._shelf.size))
        questions = [Question(history, offer, k) for history in histories]
        choices = self._ranker.answer(self._shelf, questions, self._rng)
        return [[self._items[index] for index in choice.indices] for choice in choices]

    def observe(self, user: int, items: list[str], reactions: list[Reaction]) -> None:
        if self._ranker is None:
            self._fallback.observe(user, items, reactions)

    def train(self, customers: Sequence[Customer]) -> None:
        trails = [customer.trail_and_clock() for customer in customers]
        report = self._learner.train(trails, self._categories, VISIT_GAP, lambda: True)
        if report and not report.flaw:
            self._ranker = Ranker(self._learner.export())
            self._shelf = self._ranker.prepare(self._items, self._categories)


def learning_curve(
    shop: Shop, policy: Policy, marks: Sequence[int], k: int = 1, visits: int = 1_000
) -> Iterator[float]:
    """Reward per visit after each number of impressions in `marks`, exploration included."""
    customers = [Customer(number) for number in range(CUSTOMERS)]
    rng = np.random.default_rng(0)
    away = list(customers)

    def arrive() -> Customer:
        return away.pop(rng.integers(len(away)))

    present = [arrive() for _ in range(AT_ONCE)]
    stays = [shop.visit(customer.number) for customer in present]
    keys, impressions, next_round = count(1), 0, FIRST_ROUND
    for mark in marks:
        while impressions < mark:
            for user, items in enumerate(policy.choose(_histories(c.history for c in present), k)):
                reactions = stays[user].react(items)
                policy.observe(user, items, reactions)
                present[user].see(next(keys), items, reactions, stays[user].over)
                impressions += len(items)
                if stays[user].over:
                    away.append(present[user])
                    present[user] = arrive()
                    stays[user] = shop.visit(present[user].number)
            if impressions >= min(next_round, mark):
                policy.train(customers)
                next_round = impressions + min(max(FIRST_ROUND, impressions // 5), LONGEST_ROUND)
        yield _reward_per_visit(shop, policy, list(islice(cycle(customers), visits)), k)


def _reward_per_visit(shop: Shop, policy: Policy, customers: Sequence[Customer], k: int) -> float:
    """One whole visit by each customer, from which neither they nor the policy keep anything."""
    present = [(customer.double(), shop.visit(customer.number)) for customer in customers]
    reward = 0.0
    while present:
        served, present = present[:AT_ONCE], present[AT_ONCE:]
        lists = policy.choose(_histories(double.history for double, _ in served), k)
        for (double, visit), items in zip(served, lists, strict=True):
            reactions = visit.react(items)
            reward += sum(reaction.reward for reaction in reactions)
            double.see(0, items, reactions, visit.over)
        present += [(double, visit) for double, visit in served if not visit.over]
    return reward / len(customers)


def _histories(histories: Iterable[History]) -> Histories:
    return [(history.clicked_items, history.skipped_items) for history in histories]
