"""What a request and a round of training cost, in process: `python -m bench.deers_speed`."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from random import Random

import numpy as np
import torch

from bench.deers_shop import VISIT_GAP, Customer
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.learner import Learner
from clickloop.models.deers.ranker import Ranker
from clickloop.producers.shop import Shop

BUFFER, NEWS = 1_000_000, 10_000  # impressions
UPDATES, REQUESTS = 200, 300


def cpu_seconds(work: Callable[[], object], times: int = 1) -> float:
    start = time.process_time()
    for _ in range(times):
        work()
    return (time.process_time() - start) / times


def random_traffic(shop: Shop, impressions: int) -> list[Customer]:
    """Customers who were shown 50 random items each."""
    items, random = list(shop.products), Random(0)
    customers = [Customer(number) for number in range(impressions // 50)]
    for customer in customers:
        visit = shop.visit(customer.number)
        for step in range(50):
            shown = [random.choice(items)]
            customer.see(customer.number * 50 + step, shown, visit.react(shown), visit.over)
            visit = shop.visit(customer.number) if visit.over else visit
    return customers


def main(buffer: int) -> None:
    torch.set_num_threads(1)
    shop, hyperparameters = Shop(1, items=100_000, categories=50), Hyperparameters()
    categories, customers = dict(shop.catalogue), random_traffic(shop, buffer + NEWS)
    trails = [customer.trail_and_clock() for customer in customers]
    learner = Learner(hyperparameters, seed=1)

    def train(users: int, updates: int) -> None:
        go_on = iter([True] * updates + [False])
        learner.train(trails[:users], categories, VISIT_GAP, lambda: next(go_on))

    first = cpu_seconds(partial(train, buffer // 50, 1))
    later = cpu_seconds(partial(train, len(trails), 1))
    update = (cpu_seconds(partial(train, len(trails), 1 + UPDATES)) - later) / UPDATES
    print(f"Reading {buffer:,} impressions: {first:.1f} s at first, {later:.1f} s in later rounds")
    print(f"Training: {hyperparameters.batch_size / update:,.0f} transitions a second")

    ranker, rng = Ranker(learner.export()), np.random.default_rng(1)
    history = customers[0].history.clicked_items, customers[0].history.skipped_items
    for size in (100, 1_000, 100_000):
        prepare = partial(ranker.prepare, list(categories)[:size], categories)
        choose = partial(ranker.choose, prepare(), *history, None, 10, rng)
        print(
            f"{size:,} items: {cpu_seconds(prepare) * 1e3:.1f} ms to prepare,"
            f" {cpu_seconds(choose, REQUESTS) * 1e3:.2f} ms a request"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--buffer", type=int, default=BUFFER, help="impressions to train on")
    main(parser.parse_args().buffer)
