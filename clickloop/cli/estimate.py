"""`clickloop estimate`: what another policy would have earned on logged traffic."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickloop.cli.common import AsJson, Config, Data, existing_deployment, printable
from clickloop.errors import BadInput

if TYPE_CHECKING:
    from clickloop.models.off_policy import OffPolicy

FEW_EFFECTIVE = 100
WEIGHT_TOLERANCE = 0.2


def estimate(
    file: Annotated[Path | None, typer.Argument(help="A CSV file of impressions.")] = None,
    slot: Annotated[str | None, typer.Option(help="Use this slot's logged decisions.")] = None,
    target: Annotated[
        str | None,
        typer.Option(
            help="The policy to judge: uniform, item:ID (always that item) or like:FILE (items as"
            " often as in that log). Else the file's target column, or uniform."
        ),
    ] = None,
    items: Annotated[
        int | None, typer.Option(min=1, help="How many uniform picks from; else those logged.")
    ] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=NAME", help="The header of item, position, reward, propensity or target."
        ),
    ] = None,
    separator: Annotated[
        str | None, typer.Option(help="Between cells, if not a comma, semicolon or tab.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
    config: Config = None,
) -> None:
    """Estimate another policy's reward per impression, from a file or a slot's decisions."""
    from clickloop.models.off_policy import (
        Estimate,
        estimate_off_policy,
        targets_like,
        uniform_targets,
    )
    from clickloop.producers.impression_table import FIELDS, ImpressionTable

    if separator is not None and not (len(separator) == 1 and separator.isascii()):
        raise BadInput(f"--separator takes one ASCII character, not {separator!r}")
    columns = _columns(column or [], FIELDS)

    def read(path: Path) -> ImpressionTable:
        table = ImpressionTable(path, columns, separator)
        for note in table.notes:
            print(note, file=sys.stderr)
        return table

    table, left_out = None, 0
    if file is not None and slot is None:
        table = read(file)
        log = table.logged()
    elif slot is not None and file is None:
        from clickloop.workers.decision_join import join_decisions

        with existing_deployment(config, data) as deployment:
            log, left_out = join_decisions(deployment, slot)
    else:
        raise BadInput("give either a CSV file or --slot")

    kind, _, name = (target or "uniform").partition(":")
    if target is None and table is not None and table.has("target"):
        target, targets = "column", table.targets()
    elif (kind, name) == ("uniform", ""):
        target, targets = "uniform", uniform_targets(log, items)
    elif kind == "item" and name:
        target, targets = f"item:{name}", (log.items == name).astype(float)
        if not targets.any():
            raise BadInput(f"item {name!r} was never shown, so the log says nothing about it")
    elif kind == "like" and name:
        other = read(Path(name)).logged()
        target, targets = f"like:{name}", targets_like(log, other)
    else:
        raise BadInput(f"--target takes uniform, item:ID or like:FILE, not {target!r}")

    result = estimate_off_policy(log.rewards, log.propensities, targets)
    if as_json:
        fields = {
            key: value._asdict() if isinstance(value, Estimate) else value
            for key, value in result._asdict().items()
        }
        print(json.dumps({"target": target, **fields, "left_out": left_out}))
    else:
        _print(result, target, left_out)


def _columns(pairs: list[str], fields: tuple[str, ...]) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        field, _, name = pair.partition("=")
        if field not in fields or not name:
            raise BadInput(f"--column takes FIELD=NAME, with a field of {', '.join(fields)}")
        columns[field] = name
    return columns


def _print(result: "OffPolicy", target: str, left_out: int) -> None:
    print(f"Reward per impression of the target ({printable(target)}), with 95% intervals")
    rows = ("As logged", result.logged), ("IPS", result.ips), ("Self-normalised", result.snips)
    for name, each in rows:
        figures = f"{each.value:<9.4g} {each.low:.4g} to {each.high:.4g}" if each else "undefined"
        print(f"  {name:<16} {figures}")
    print(
        f"{result.impressions:,} impressions, worth {result.effective_sample_size:,.0f} under the"
        f" target; mean weight {result.mean_weight:.2f}"
    )
    if left_out:
        print(f"{left_out:,} more name no logged decision, and are left out.")
    off_balance = abs(result.mean_weight - 1) > WEIGHT_TOLERANCE
    if off_balance or result.effective_sample_size < FEW_EFFECTIVE:
        print(
            "Do not rely on this: the log seldom shows what the target would, or its propensities"
            " are wrong. A floor widens what is logged."
        )
