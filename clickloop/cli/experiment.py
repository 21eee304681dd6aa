"""`clickloop experiment`: the bandit against random choice, in process."""

import json
import math
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from clickloop.errors import BadInput
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.reference import CUSTOMERS, NINE_ADS, POPULATION, PRICE

BAR_WIDTH = 40


class Summary(NamedTuple):
    """Means over the runs. This is what `--json` prints."""

    rule: str
    rates: list[float]
    customers: int
    runs: int
    successes: float
    random_successes: float
    relative_return: float | None  # percent; None if random choice never succeeded
    regret: float
    regret_p99: float
    selections: list[float]
    extra_revenue: float


def experiment(
    rates: Annotated[
        str, typer.Option(help="Each ad's true success rate, separated by commas.")
    ] = ",".join(map(str, NINE_ADS)),
    customers: Annotated[int, typer.Option(help="Impressions in one run.")] = CUSTOMERS,
    runs: Annotated[int, typer.Option(help="Independent runs to average.")] = 1,
    seed: Annotated[int | None, typer.Option(help="Makes the result repeatable.")] = None,
    textbook: Annotated[
        bool, typer.Option("--textbook", help="Draw from Beta(successes + 1, failures + 1).")
    ] = False,
    price: Annotated[float, typer.Option(help="What one success is worth.")] = PRICE,
    population: Annotated[
        int, typer.Option(help="Customers to scale the extra revenue to.")
    ] = POPULATION,
    plot: Annotated[
        Path | None, typer.Option(help="Save the histogram of selections here.", metavar="PNG")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare the bandit with random choice on ads whose rates are known."""
    import numpy as np

    from clickloop.models.bandit.experiment import run_quickest

    true_rates = _parse_rates(rates)
    _require("--customers", customers, at_least=1)
    _require("--runs", runs, at_least=1)
    _require("--seed", seed or 0, at_least=0)
    _require("--price", price, at_least=0)
    _require("--population", population, at_least=0)

    options, rng = BanditOptions(textbook=textbook), np.random.default_rng(seed)
    result = run_quickest(true_rates, customers, runs, options, rng)
    successes, random = float(result.successes.mean()), float(result.random_successes.mean())
    summary = Summary(
        rule="textbook" if textbook else "default",
        rates=true_rates,
        customers=customers,
        runs=runs,
        successes=successes,
        random_successes=random,
        relative_return=None if result.relative_return is None else 100 * result.relative_return,
        regret=float(result.regret.mean()),
        regret_p99=float(np.percentile(result.regret, 99)),
        selections=result.selections.mean(axis=0).tolist(),
        extra_revenue=(successes - random) / customers * population * price,
    )
    if plot is not None:
        _save_histogram(summary, plot)
    if as_json:
        print(json.dumps(summary._asdict()))
    else:
        _print(summary, price, population)


def _parse_rates(text: str) -> list[float]:
    try:
        rates = [float(part) for part in text.split(",")]
    except ValueError:
        raise BadInput(f"--rates takes numbers such as 0.05,0.13, not {text!r}") from None
    for rate in rates:
        if not 0 <= rate <= 1:
            raise BadInput(f"--rates must lie between 0 and 1, and {rate:g} does not")
    return rates


def _require(flag: str, value: float, at_least: int) -> None:
    if not at_least <= value < math.inf:
        raise BadInput(f"{flag} must be a finite number of at least {at_least}, not {value}")


def _print(summary: Summary, price: float, population: int) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    numbers = (Column(name, justify="right") for name in ("Ad", "Rate", "Selections"))
    table = Table(*numbers, "", box=None)
    most = max(summary.selections)
    for ad, (rate, count) in enumerate(zip(summary.rates, summary.selections, strict=True), 1):
        bar = "█" * round(BAR_WIDTH * count / most)
        table.add_row(str(ad), f"{rate:g}", f"{count:,.0f}", f"[cyan]{bar}")

    gain = summary.relative_return
    console = Console(highlight=False)
    console.print(_title(summary), table, sep="\n")
    console.print(
        f"\nSuccesses        {summary.successes:,.0f}; at random {summary.random_successes:,.0f}",
        f"Relative return  {'undefined' if gain is None else f'{gain:+.1f}%'}",
        f"Regret           {summary.regret:,.1f}; p99 {summary.regret_p99:,.1f}",
        f"Extra revenue    {summary.extra_revenue:+,.0f}"
        f" from {population:,} customers at {price:g} a success",
        sep="\n",
    )


def _save_histogram(summary: Summary, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    ads = range(1, len(summary.rates) + 1)
    axes.bar(ads, summary.selections)
    if len(ads) <= 15:
        axes.set_xticks(ads, [f"{ad}\n{summary.rates[ad - 1]:g}" for ad in ads])
    axes.set(title=_title(summary), xlabel="Ad", ylabel="Selections")
    try:
        figure.savefig(path, format="png", dpi=120)
    except OSError as error:
        raise BadInput(f"cannot write the plot to {path}: {error.strerror}") from None


def _title(summary: Summary) -> str:
    runs = "one run" if summary.runs == 1 else f"mean of {summary.runs:,} runs"
    return f"The {summary.rule} rule on {summary.customers:,} customers, {runs}"
