"""`clickloop simulate`."""

import secrets
from contextlib import ExitStack, suppress
from enum import StrEnum
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from clickloop import clock
from clickloop.cli.common import Config, Data, local_url, progress
from clickloop.settings import load_settings

if TYPE_CHECKING:
    from clickloop.producers.replay import Sink


class Scenario(StrEnum):
    ads = "ads"
    shop = "shop"


def simulate(
    scenario: Scenario,
    rate: Annotated[float, typer.Option(min=0, help="Impressions a second; 0: no limit.")] = 500,
    customers: Annotated[
        int, typer.Option(min=1, help="How many come. One who returns to the shop counts again.")
    ] = 10_000,
    seed: Annotated[int | None, typer.Option(help="Fixes their tastes and their luck.")] = None,
    slot: Annotated[str | None, typer.Option(help="Else banner (ads) or feed (shop).")] = None,
    delay: Annotated[float, typer.Option(min=0, help="Mean seconds to an ad's click.")] = 0.25,
    url: Annotated[str | None, typer.Option(help="The API; else this machine's.")] = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Send simulated customers through a running clickloop."""
    from clickloop.producers.api_client import ApiClient
    from clickloop.producers.customers import AdCustomers, ShopCustomers
    from clickloop.producers.replay import LogSink
    from clickloop.producers.simulation import simulate
    from clickloop.state.deployment import Deployment

    settings = load_settings(config, data=data)
    api = ApiClient(url or local_url(settings), settings)
    crowd: AdCustomers | ShopCustomers
    if scenario is Scenario.ads:
        slot, luck = slot or "banner", secrets.randbits(32) if seed is None else seed
        crowd = AdCustomers(customers, luck, round(delay * clock.SECOND))
    else:
        slot = slot or "feed"  # without a seed it is the same shop each time, to keep learning
        crowd = ShopCustomers(customers, seed or 0, settings.slot(slot).visit_gap)

    with ExitStack() as resources, progress() as bar, suppress(KeyboardInterrupt):
        # The embedded log is reached through its API, which knows where the file is.
        sink: Sink = (
            LogSink(resources.enter_context(Deployment(settings))) if settings.kafka else api
        )
        task = bar.add_task(scenario.value, total=customers, note="")
        for _ in simulate(crowd, slot, api, sink, rate):
            bar.update(task, completed=len(crowd.rewards), note=f"{crowd.impressions:,} shown")

    print(f"{len(crowd.rewards):,} customers saw {crowd.impressions:,} impressions in {slot}.")
    if isinstance(crowd, AdCustomers):
        for ad, true_rate in crowd.rates.items():
            print(f"  {ad} (rate {true_rate:.2f}): {crowd.selections[ad]:,}")
    elif crowd.rewards:
        at_random = crowd.shop.random_baseline(5_000).reward
        print(f"  Reward per visit: {fmean(crowd.rewards):.2f}; at random {at_random:.2f}")
