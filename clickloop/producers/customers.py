"""Simulated customers: who asks next, and what they do with what they are shown."""

import secrets
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import Protocol

from clickloop import clock
from clickloop.decisions import Decision
from clickloop.events import EventType, Message
from clickloop.models.bandit.reference import NINE_ADS
from clickloop.producers.shop import Shop, Visit
from clickloop.state.edits import ItemEdit


class Customers(Protocol):
    catalogue: list[ItemEdit]
    impressions: int
    rewards: list[float]  # of each finished customer, in order

    def next_users(self, most: int) -> Sequence[str]:
        """Up to so many distinct users who want an item now. None once all have left."""

    def react(self, decision: Decision) -> list[Message]:
        """The events that follow at once from showing it."""

    def delayed(self) -> list[Message] | None:
        """Outcomes whose time has come. None if none is waiting."""


class AdCustomers:
    """Each sees one of the nine ads. A click comes a little later, and some clickers sign up."""

    SIGN_UP_RATE = 0.25

    def __init__(self, customers: int, seed: int, mean_delay: int) -> None:
        self.rates = {f"ad-{number}": rate for number, rate in enumerate(NINE_ADS, 1)}
        self.catalogue = [ItemEdit(ad) for ad in self.rates]
        self.impressions = 0
        self.rewards: list[float] = []
        self.selections: Counter[str] = Counter()
        self._random = Random(seed)
        self._mean_delay = mean_delay
        self._run = secrets.token_hex(3)  # a second run brings other people, not duplicates
        self._waiting = iter(range(customers))
        self._outcomes: list[tuple[int, str, Message]] = []

    def next_users(self, most: int) -> list[str]:
        return [
            f"visitor-{self._run}-{n}" for _, n in zip(range(most), self._waiting, strict=False)
        ]

    def react(self, decision: Decision) -> list[Message]:
        ad, now = decision.items[0].item, clock.now()
        self.impressions += 1
        self.selections[ad] += 1
        self.rewards.append(float(self._random.random() < self.rates.get(ad, 0)))
        if self.rewards[-1]:
            signs_up, at = self._random.random() < self.SIGN_UP_RATE, now
            outcomes: list[EventType] = ["click", "order"] if signs_up else ["click"]
            for kind in outcomes:
                at += round(self._random.uniform(0, 2) * self._mean_delay)
                heappush(self._outcomes, (at, decision.decision + kind, _event(kind, decision, at)))
        return [_event("impression", decision, now)]

    def delayed(self) -> list[Message] | None:
        if not self._outcomes:
            return None
        due, now = [], clock.now()
        while self._outcomes and self._outcomes[0][0] <= now:
            due.append(heappop(self._outcomes)[2])
        return due


@dataclass
class _Seat:
    """A customer who is in the shop."""

    customer: int
    visit: Visit
    clock: int
    visits: int = 1
    reward: float = 0.0
    opened: int = field(default_factory=count().__next__)  # rises from visit to visit


class ShopCustomers:
    """Hundreds browse at once, one item at a time, and each comes back several times.

    Each has a clock of their own, set back so far that `visit_gap` can pass between their visits.
    """

    SEATS = 400
    VISITS = 5
    LOOK = 2 * clock.SECOND

    def __init__(self, visits: int, seed: int, visit_gap: int) -> None:
        self.shop = Shop(seed)
        self.catalogue = [ItemEdit(item, category) for item, category in self.shop.catalogue]
        self.impressions = 0
        self.rewards: list[float] = []
        self._opened: list[int] = []  # of each visit in `rewards`
        self._visits_left = visits
        self._absence = 2 * visit_gap
        self._look = min(self.LOOK, visit_gap // 4)
        self._run = secrets.token_hex(3)
        self._customers = 0
        self._seats: dict[str, _Seat] = {}
        self._queue: deque[str] = deque()
        for _ in range(min(self.SEATS, -(-visits // self.VISITS))):
            self._admit()

    def rewards_by_start(self) -> list[float]:
        """For a learning curve. In the order of their ends, the long visits would come last."""
        return [reward for _, reward in sorted(zip(self._opened, self.rewards, strict=True))]

    def close_doors(self) -> None:
        """Let the visits under way end, and start no more."""
        self._visits_left = 0

    def next_users(self, most: int) -> list[str]:
        return [self._queue.popleft() for _ in range(min(most, len(self._queue)))]

    def react(self, decision: Decision) -> list[Message]:
        seat = self._seats[decision.user]
        (reaction,) = seat.visit.react([decision.items[0].item])
        self.impressions += 1
        seat.reward += reaction.reward
        events = [_event("impression", decision, seat.clock)]
        if reaction.clicked:
            events.append(_event("click", decision, seat.clock + self._look // 3))
        if reaction.ordered:
            events.append(_event("order", decision, seat.clock + self._look // 2))
        seat.clock += self._look
        if seat.visit.over:
            self._leave(decision.user, seat)
        else:
            self._queue.append(decision.user)
        return events

    def delayed(self) -> None:
        return None

    def _admit(self) -> None:
        self._visits_left -= 1
        self._customers += 1
        user = f"customer-{self._run}-{self._customers}"
        start = clock.now() - self.VISITS * (self._absence + 200 * self._look)
        self._seats[user] = _Seat(self._customers, self.shop.visit(self._customers), start)
        self._queue.append(user)

    def _leave(self, user: str, seat: _Seat) -> None:
        self.rewards.append(seat.reward)
        self._opened.append(seat.opened)
        del self._seats[user]
        if self._visits_left and seat.visits < self.VISITS:
            self._visits_left -= 1
            visit, later = self.shop.visit(seat.customer), seat.clock + self._absence
            self._seats[user] = _Seat(seat.customer, visit, later, seat.visits + 1)
            self._queue.append(user)
        elif self._visits_left:
            self._admit()


def _event(kind: EventType, decision: Decision, at: int) -> Message:
    return Message(
        kind,
        decision.user,
        decision.items[0].item,
        slot=decision.slot,
        ts=at // clock.MILLISECOND,
        id=f"{decision.decision}:{kind}",
        decision=decision.decision,
    )
