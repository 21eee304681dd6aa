"""The simulated shop, and DEERS in it."""

import pytest

from bench.deers_shop import Deers, Thompson, learning_curve
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.producers.shop import Reaction, Shop


def test_a_seed_fixes_the_shop_and_its_customers() -> None:
    assert Shop(1).random_baseline(50) == Shop(1).random_baseline(50) != Shop(2).random_baseline(50)


@pytest.mark.parametrize("click_rate", [0.01, 0.2])
def test_the_click_rate_is_that_of_a_first_random_item(click_rate: float) -> None:
    shop = Shop(0, click_rate=click_rate)
    items = list(shop.products)
    clicks = sum(shop.visit(n).react([items[n % 100]])[0].clicked for n in range(10_000))
    assert clicks / 10_000 == pytest.approx(click_rate, abs=4 * (click_rate / 10_000) ** 0.5)


def test_bait_is_clicked_more_and_ends_visits() -> None:
    shop = Shop(0)
    ended: dict[bool, list[bool]] = {True: [], False: []}
    for customer, (item, product) in enumerate(list(shop.products.items()) * 30):
        visit = shop.visit(customer)
        if visit.react([item])[0].clicked:
            ended[product.is_bait].append(visit.over)
    assert len(ended[True]) / 15 > 2 * len(ended[False]) / 85
    assert sum(ended[True]) / len(ended[True]) > 0.7
    assert sum(ended[False]) / len(ended[False]) < 0.1


def test_an_item_that_the_shop_lacks_is_skipped() -> None:
    assert Shop(0).visit(0).react(["banner"]) == [Reaction(clicked=False, ordered=False)]


def test_deers_earns_more_than_random_choice_and_than_its_short_sighted_self() -> None:
    def reward(hyperparameters: Hyperparameters) -> float:
        shop = Shop(7)
        return next(learning_curve(shop, Deers(shop, 7, hyperparameters), [5_000], visits=500))

    far_sighted = reward(Hyperparameters())
    assert far_sighted > 1.5 * Shop(7).random_baseline(2_000).reward
    assert far_sighted > 1.5 * reward(Hyperparameters(discount=0))


def test_at_a_one_percent_click_rate_deers_earns_more_than_thompson_sampling() -> None:
    ours, theirs = (Shop(11, click_rate=0.01) for _ in range(2))
    deers = learning_curve(ours, Deers(ours, 11, Hyperparameters()), [10_000])
    assert next(deers) > next(learning_curve(theirs, Thompson(theirs, 11), [10_000]))
