"""`clickloop status`."""

from collections import Counter
from collections.abc import Iterator
from heapq import nsmallest
from typing import TYPE_CHECKING

import msgspec

from clickloop.cli.common import AsJson, Config, Data, existing_deployment, printable

if TYPE_CHECKING:
    from clickloop.state.deployment import Deployment
    from clickloop.state.status import SlotStatus, Status

LEADERS = 3
SLOTS = 30


def status(data: Data = None, config: Config = None, as_json: AsJson = False) -> None:
    """Show lag, slots, leading items, model age and rejects."""
    from clickloop.state.status import read_status

    with existing_deployment(config, data) as deployment:
        found = read_status(deployment)
        if as_json:
            print(msgspec.json.encode(found).decode())
        else:
            print("\n".join(_report(deployment, found)))


def _report(deployment: "Deployment", found: "Status") -> Iterator[str]:
    lags = ", ".join(f"{name} {worker.lag:,}" for name, worker in found.workers.items())
    yield f"Lag     {found.lag:,} ({lags})"
    yield "Events  " + ", ".join(f"{count:,} {fate}" for fate, count in found.events.items())
    for name, worker in found.workers.items():
        for notice in worker.halted:
            yield f"! {name} worker: {notice}"
        if worker.missed:
            yield f"! {name} worker: {worker.missed:,} offsets were gone before it could read them"
        if worker.rebuilding:
            yield f"! {name} worker: rebuilding {', '.join(map(printable, worker.rebuilding))}"

    names = sorted(found.slots, key=lambda name: not found.slots[name].configured)
    for name in names[:SLOTS]:
        yield ""
        yield from _slot(deployment, name, found.slots[name])
    if len(names) > SLOTS:
        yield f"\nand {len(names) - SLOTS:,} more slots, which --json lists"


def _slot(deployment: "Deployment", name: str, slot: "SlotStatus") -> Iterator[str]:
    successes, shown = _counts(deployment, name)
    yield f"{printable(name)} ({slot.policy}): {_rate(successes.total(), shown.total())}"
    if slot.model:
        pinned = ", pinned" if slot.pinned == slot.model else ""
        yield f"  model {slot.model}, {slot.model_age_seconds:,.0f} s old{pinned}"
    elif slot.policy == "deers":
        yield "  no model yet, so Thompson sampling serves"
    if lift := slot.lift:
        yield (
            f"  {lift.relative_return:+.1%} over the holdout (95%: {lift.low:+.1%} to"
            f" {lift.high:+.1%}); extra revenue {lift.extra_revenue:+,.0f}"
        )
    for item in nsmallest(LEADERS, shown, key=lambda item: (-successes[item], item)):
        yield f"  {printable(item.decode())}: {_rate(successes[item], shown[item])}"
    if slot.configured and not slot.has_traffic:
        yield "  ! configured, but without traffic: do events spell its name the same way?"
    elif slot.has_traffic and not slot.configured:
        yield "  ! has traffic but no settings, so it is a bandit with the defaults"


def _counts(deployment: "Deployment", slot: str) -> tuple[Counter[bytes], Counter[bytes]]:
    """Successes and impressions by item. Not from `SlotCounts`, whose NumPy is slow to import."""
    from clickloop.state.layout import SUCCESSES, worker_shard

    table, homes = deployment.series(slot).counts, range(deployment.control.homes)
    successes, shown = Counter[bytes](), Counter[bytes]()
    for fields in deployment.store.read([(worker_shard("bandit", n), table) for n in homes]):
        for field, count in fields.items():
            item = field.partition(b":")[2]
            shown[item] += int(count)
            if field.startswith(SUCCESSES):
                successes[item] += int(count)
    return successes, +shown


def _rate(successes: int, impressions: int) -> str:
    share = f" ({successes / impressions:.1%})" if impressions else ""
    return f"{successes:,} successes in {impressions:,} impressions{share}"
