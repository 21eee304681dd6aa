"""`clickloop demo`: both policies against random, through the whole embedded loop."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from clickloop import clock
from clickloop.cli.common import console, progress
from clickloop.errors import BadInput, Unavailable
from clickloop.settings import PREFIX, Settings

if TYPE_CHECKING:
    from clickloop.producers.api_client import ApiClient

SETTINGS = """
[slots.banner]
policy = "bandit"

[slots.feed]
policy = "deers"
retrain_every = "2s"
"""
AD_CUSTOMERS = 10_000
AD_RATE = 1_000
SHOP_VISITS = 3_000
SHOP_RATE = 600  # impressions a second, which leaves the trainer time
CLOSING_SECONDS = 15
START_SECONDS = 90


class Result(NamedTuple):
    policy: str
    unit: str
    rewards: list[float]  # of each customer, in order
    at_random: float


def demo(
    seconds: Annotated[int, typer.Option(min=1, help="When the shop closes its doors.")] = 45,
    plot: Annotated[Path, typer.Option(metavar="PNG")] = Path("clickloop-demo.png"),
) -> None:
    """Watch a bandit and DEERS learn from simulated customers. Needs no server."""
    from clickloop.producers.customers import AdCustomers, ShopCustomers
    from clickloop.producers.simulation import simulate

    ads = AdCustomers(AD_CUSTOMERS, seed=1, mean_delay=50 * clock.MILLISECOND)
    shop = ShopCustomers(SHOP_VISITS, seed=1, visit_gap=Settings().slot("feed").visit_gap)
    with _running() as api, progress() as bar:
        console().print(f"The status page is at http://{api.address}/ while the demo runs.")
        console().print(f"{AD_CUSTOMERS:,} customers are shown one of nine ads.")
        task = bar.add_task("Bandit", total=AD_CUSTOMERS, note="")
        for _ in simulate(ads, "banner", api, api, AD_RATE):
            leader = ads.selections.most_common(1)[0][0]
            bar.update(task, completed=ads.impressions, note=f"{leader} leads")

        console().print("Customers browse a shop, where the most clicked items drive them away.")
        task, started = bar.add_task("DEERS ", total=1, note=""), time.monotonic()
        for _ in simulate(shop, "feed", api, api, SHOP_RATE):
            done = max((time.monotonic() - started) / seconds, len(shop.rewards) / SHOP_VISITS)
            if done >= 1:
                shop.close_doors()
            if time.monotonic() - started > seconds + CLOSING_SECONDS:
                break  # on a slow machine; it only leaves out long visits, so flatters nobody
            recent = fmean(shop.rewards[-300:] or [0])
            bar.update(task, completed=done, note=f"reward per visit {recent:.1f}")

    random_reward = shop.shop.random_baseline(10_000).reward
    results = [
        Result("Bandit", "clicks per customer", ads.rewards, fmean(ads.rates.values())),
        Result("DEERS", "reward per visit", shop.rewards_by_start(), random_reward),
    ]
    _print(results)
    _plot(results, plot)
    console().print(f"The learning curves are in {plot}.")


@contextmanager
def _running() -> Iterator["ApiClient"]:
    """`clickloop up` in a scratch folder, whatever the environment says."""
    from clickloop.producers.api_client import ApiClient

    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    with tempfile.TemporaryDirectory(prefix="clickloop-demo-") as folder:
        config, log = Path(folder, "demo.toml"), Path(folder, "up.log")
        config.write_text(SETTINGS)
        flags = ["--port", str(port), "--data", folder, "--config", str(config), "--supervised"]
        command = [sys.executable, "-P", "-m", "clickloop", "up", *flags]
        with (
            log.open("w") as output,
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=output, env=environment) as up,
        ):
            api, deadline = ApiClient(f"http://127.0.0.1:{port}", Settings()), time.monotonic()
            while up.poll() is None and time.monotonic() < deadline + START_SECONDS:
                with suppress(Unavailable):
                    api.status()
                    break
                time.sleep(0.1)
            else:
                raise Unavailable(f"the demo's server did not start: {log.read_text()[-500:]}")
            yield api


def _print(results: list[Result]) -> None:
    from rich.table import Column, Table

    headings = "Random", "Whole run", "Gain", "Last third", "Gain"
    table = Table("Policy", "Measure", *(Column(each, justify="right") for each in headings))
    for policy, unit, rewards, at_random in results:
        means = fmean(rewards), fmean(rewards[len(rewards) * 2 // 3 :])
        cells = [cell for mean in means for cell in (f"{mean:.3f}", f"{mean / at_random - 1:+.0%}")]
        table.add_row(policy, unit, f"{at_random:.3f}", *cells)
    console().print(table)


def _plot(results: list[Result], path: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, result in zip(figure.subplots(1, len(results)), results, strict=True):
        window = max(len(result.rewards) // 8, 1)
        curve = np.convolve(result.rewards, np.ones(window) / window, mode="valid")
        axes.plot(np.arange(len(curve)) + window, curve, label=result.policy)
        axes.axhline(result.at_random, color="grey", linestyle="--", label="Random")
        axes.set(xlabel="Customers", ylabel=f"{result.unit}, last {window}".capitalize(), ylim=0)
        axes.legend(loc="lower right")
    try:
        figure.savefig(path, format="png", dpi=110)
    except OSError as error:
        raise BadInput(f"cannot write the plot to {path}: {error.strerror}") from None
