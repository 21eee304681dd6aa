"""`clickloop models`, `reset`, `rebuild`, `resume` and `forget-source`."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from clickloop import clock
from clickloop.cli.common import Config, Data, existing_deployment, printable
from clickloop.errors import BadInput

if TYPE_CHECKING:
    from clickloop.state.deployment import Deployment


def models(
    slot: str,
    pin: Annotated[int | None, typer.Option(help="Serve this version until unpinned.")] = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Pin the version before the one served.")
    ] = False,
    unpin: Annotated[bool, typer.Option("--unpin", help="Serve the newest again.")] = False,
    data: Data = None,
    config: Config = None,
) -> None:
    """List a DEERS slot's model versions, and choose the one to serve."""
    from clickloop.state.control import Pin
    from clickloop.state.model_shelf import ModelShelf

    if (pin is not None) + rollback + unpin > 1:
        raise BadInput("give only one of --pin, --rollback and --unpin")
    with existing_deployment(config, data) as deployment:
        shelf = ModelShelf(deployment, slot)
        if not (kept := shelf.models()):
            raise BadInput(f"the slot {slot!r} has no model")
        versions = [each.version for each in kept]
        if rollback:
            served = shelf.to_serve()[0].version
            if (pin := max((each for each in versions if each < served), default=None)) is None:
                raise BadInput(f"no version before {served} is kept")
        if pin is not None and pin not in versions:
            raise BadInput(f"there is no version {pin}; there are {', '.join(map(str, versions))}")
        if pin is not None or unpin:
            deployment.control.append([Pin(slot, pin)])

        served, pinned = shelf.to_serve()[0].version, deployment.control.pins.get(slot)
        print("Version  Published (UTC)          Loss   Q range          Transitions")
        for each in kept:
            figures, at = each.figures, datetime.fromtimestamp(each.at / clock.SECOND, UTC)
            note = "pinned" if each.version == pinned else "served" * (each.version == served)
            print(
                f"{each.version:7}  {at:%Y-%m-%d %H:%M:%S}  {figures.loss:8.4f}"
                f"  {figures.q_min:6.2f} to {figures.q_max:<6.2f} {figures.transitions:11,}  {note}"
            )


def reset(slot: str, data: Data = None, config: Config = None) -> None:
    """Forget a slot's counts, histories, replay buffer and models, for good. Its items stay."""
    from clickloop.state.control import Reset

    with existing_deployment(config, data) as deployment:
        _require_slot(deployment, slot)
        deployment.control.append([Reset(slot)])
    print(f"{printable(slot)} starts afresh from now.")


def rebuild(
    slot: str,
    partial: Annotated[
        bool, typer.Option("--partial", help="Go on although retention has removed events.")
    ] = False,
    data: Data = None,
    config: Config = None,
) -> None:
    """Count a slot again from the events topic, under the current settings."""
    from clickloop.state.control import Recount

    with existing_deployment(config, data) as deployment:
        _require_slot(deployment, slot)
        topic = deployment.topics.events
        gone = sum(deployment.log.starts(topic, deployment.log.identify(topic).partitions))
        if gone and not partial:
            raise BadInput(
                f"retention has removed {gone:,} records of {topic}, which a rebuild would take out"
                " of the slot's counts; give --partial to accept that"
            )
        if deployment.settings.slots:  # without settings, the recorded rules stand
            deployment.record_rules()
        deployment.control.append([Recount(slot)])
    print(f"The workers are rebuilding {printable(slot)}; it is done when the lag is 0.")


def resume(data: Data = None, config: Config = None) -> None:
    """Let halted partitions go on, giving up the records that the log has lost."""
    from clickloop.state import edits

    with existing_deployment(config, data) as deployment:
        resumed = list(edits.resume(deployment))
    print("\n".join(f"Resumed the {each}" for each in resumed) or "No partition is halted.")


def forget_source(topic: str, data: Data = None, config: Config = None) -> None:
    """Stop waiting for a topic that is no longer ingested. Stop its ingest role first."""
    from clickloop.state.control import Source

    with existing_deployment(config, data) as deployment:
        if topic not in deployment.control.sources:
            raise BadInput(f"the topic {topic!r} is not being ingested")
        deployment.control.append([Source(topic, partitions=0, since=0)])
    print(f"The workers no longer wait for {topic}.")


def _require_slot(deployment: "Deployment", slot: str) -> None:
    from clickloop.state.status import read_status

    if slot not in read_status(deployment).slots:
        raise BadInput(f"there is no slot {slot!r}; `clickloop status` lists them")
