"""The learner, beside the same network with its GRUs rerun for every candidate.

One rival gets the learner's very batches, so its loss and Q must be the same. The other also forms
its targets as plain Q-learning does, which shows what sampling them saves. Each runs
on torch's GRUs, and again on clickloop's.
"""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from random import Random
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

from bench.deers_shop import VISIT_GAP, Customer
from bench.speed.harness import Bench, Cost, Disagreement, measured, print_head, print_row
from bench.speed.torch_grus import run_torch_grus
from clickloop.models.deers import batches, learner, network
from clickloop.models.deers.frozen import FrozenNetwork
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.learner import Learner, Report
from clickloop.models.deers.network import Network
from clickloop.models.deers.operations import Array, Operations
from clickloop.models.deers.q_function import Candidates, Items, QFunction
from clickloop.models.trail import Trail
from clickloop.producers.shop import Shop

LIST_SIZES = (1, 10)
TRAINING_BUFFER, READ_BUFFERS = 20_000, (20_000, 200_000)  # impressions
IMPRESSIONS_EACH = 50  # of a customer
NEWS_SHARE = 0.01  # of a buffer, between two rounds
UPDATES, RIVALS_UPDATES = 200, 40
TARGETS = {
    "same batches": {},
    "every target from 32 candidates": {"VALUED_SHARE": 1.0, "POOL_SIZE": 31},  # and the next item
}
GRUS = "torch's", "clickloop's"
TOLERANCE = 1e-3


class Histories(NamedTuple):
    """States that are still to be encoded."""

    history: Items  # [B, 2, N]
    fold: Array  # [B]

    def take(self, index: Array, ops: Operations) -> "Histories":
        *history, fold = (ops.take(index, field) for field in (*self.history, self.fold))
        return Histories(Items(*history), fold)


class Rerunning(QFunction):
    """Takes each pair of a state and a candidate through the whole network."""

    def encode_states(self, history: Items, fold: Array) -> Histories:
        return Histories(history, fold)

    def forward(self, states: Histories, candidates: Candidates) -> Array:
        xp, shape = self.ops.xp, (len(states.fold), candidates.keys.shape[3])
        each_pair = states.take(xp.arange(math.prod(shape)) // shape[1], self.ops)
        embedding, traits, *features_first = candidates
        singly = Candidates(
            *(
                xp.broadcast_to(f, (*shape, f.shape[2])).reshape(-1, 1, f.shape[2])
                for f in (embedding, traits)
            ),
            *(
                xp.broadcast_to(f, (*f.shape[:-2], *shape)).reshape(*f.shape[:-2], -1, 1)
                for f in features_first
            ),
        )
        return super().forward(super().encode_states(*each_pair), singly).reshape(-1, *shape)


class RerunningNetwork(Rerunning, Network):
    pass


class RerunningTarget(Rerunning, FrozenNetwork):
    pass


class Buffer(NamedTuple):
    trails: list[tuple[Trail, int]]
    categories: dict[str, str]

    def teach(self, student: Learner, updates: int) -> Report:
        go_on = iter([True] * updates + [False])
        return student.train(self.trails, self.categories, VISIT_GAP, lambda: next(go_on))


class Speed(NamedTuple):
    """Transitions a second."""

    wall: float
    cpu: float


def run(bench: Bench) -> None:
    torch.set_num_threads(1)
    print_head("List", "Training", "Transitions a second", "A CPU second", "clickloop is faster by")
    for size in LIST_SIZES:
        compare(bench, size)
    print_head("Buffer, impressions", "Round", "Wall s to read and factorise it", "CPU s")
    for impressions in map(bench.scaled, READ_BUFFERS):
        for name, cost in costs_of_reading(impressions):
            print_row(f"{impressions:,}", name, f"{cost.wall:.2f}", f"{cost.cpu:.2f}")


def compare(bench: Bench, list_size: int) -> None:
    buffer = random_traffic(Shop(1), TRAINING_BUFFER, list_size)
    require_agreement(buffer)
    speeds = {"clickloop": speed_on(buffer, bench.scaled(UPDATES))}
    for targets, grus in product(TARGETS, GRUS):
        with rerunning(grus, **TARGETS[targets]):
            speed = speed_on(buffer, bench.scaled(RIVALS_UPDATES))
        speeds[f"{grus} GRUs rerun, {targets}"] = speed
    for name, (wall, cpu) in speeds.items():
        ratio = speeds["clickloop"].cpu / cpu
        print_row(list_size, name, f"{wall:,.0f}", f"{cpu:,.0f}", f"{ratio:.1f}")


@contextmanager
def rerunning(grus: str, **batch_constants: float) -> Iterator[None]:
    with ExitStack() as patches:
        patches.enter_context(patch.object(learner, "Network", RerunningNetwork))
        patches.enter_context(patch.object(network, "FrozenNetwork", RerunningTarget))
        if grus == "torch's":
            patches.enter_context(patch.object(Rerunning, "run_grus", run_torch_grus))
        for name, value in batch_constants.items():
            patches.enter_context(patch.object(batches, name, value))
        yield


def require_agreement(buffer: Buffer) -> None:
    ours = buffer.teach(new_learner(), updates=5)
    with rerunning("torch's"):
        theirs = buffer.teach(new_learner(), updates=5)
    for name in ("loss", "q_min", "q_max"):
        if not math.isclose(getattr(ours, name), getattr(theirs, name), rel_tol=TOLERANCE):
            raise Disagreement(f"the learner reports {ours}, but with GRUs rerun {theirs}")


def new_learner() -> Learner:
    return Learner(Hyperparameters(passes=1000), seed=1)  # so that it never runs out of work


def speed_on(buffer: Buffer, updates: int) -> Speed:
    """Timed from the first batch of a round to its last, so without reading the buffer."""
    transitions: list[int] = []
    loss_of = learner.loss_of

    def counting_loss(online: Network, batch: batches.Batch) -> Tensor:
        transitions.append(len(batch.owner))
        return loss_of(online, batch)

    def go_on(costs: list[Cost]) -> Iterator[bool]:
        yield True
        with measured(os.getpid()) as cost:
            yield from [True] * updates
        costs.append(cost)
        yield False

    costs: list[Cost] = []
    with patch.object(learner, "loss_of", counting_loss):
        new_learner().train(*buffer, VISIT_GAP, go_on(costs).__next__)
    timed = sum(transitions[1:])
    return Speed(timed / costs[0].wall, timed / costs[0].cpu)


def costs_of_reading(impressions: int) -> Iterator[tuple[str, Cost]]:
    """Rounds of one update, with a catalogue a tenth the size of the buffer."""
    whole = random_traffic(Shop(1, items=max(impressions // 10, 1)), impressions, list_size=1)
    news = math.ceil(NEWS_SHARE * len(whole.trails))
    student = new_learner()
    for name, buffer in ("First", whole._replace(trails=whole.trails[:-news])), ("Later", whole):
        with measured(os.getpid()) as cost:
            buffer.teach(student, updates=1)
        yield name, cost


def random_traffic(shop: Shop, impressions: int, list_size: int) -> Buffer:
    items, random = list(shop.products), Random(0)
    customers = [Customer(number) for number in range(impressions // IMPRESSIONS_EACH)]
    for customer in customers:
        visit = shop.visit(customer.number)
        for step in range(IMPRESSIONS_EACH // list_size):
            shown, key = random.sample(items, list_size), customer.number * IMPRESSIONS_EACH + step
            customer.see(key, shown, visit.react(shown), visit.over)
            visit = shop.visit(customer.number) if visit.over else visit
    return Buffer([customer.trail_and_clock() for customer in customers], dict(shop.catalogue))
