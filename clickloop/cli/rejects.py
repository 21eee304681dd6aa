"""`clickloop rejects`: list dead letters, and send them through again."""

from collections import Counter
from itertools import islice
from typing import Annotated

import msgspec
import typer

from clickloop.cli.common import Config, Data, existing_deployment, printable
from clickloop.cli.mapping_flags import MappingFlags, with_mapping_flags

REASONS = 20
BATCH = 1_000


@with_mapping_flags
def rejects(
    flags: MappingFlags,
    resend: Annotated[
        bool, typer.Option("--resend", help="Publish those that the mapping now reads.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Each one, as JSON Lines.")] = False,
    data: Data = None,
    config: Config = None,
) -> None:
    """List rejected records by reason."""
    from clickloop.producers.resend import open_rejects
    from clickloop.state.dead_letters import DeadLetter

    reasons: Counter[str] = Counter()
    examples: dict[str, DeadLetter] = {}
    readable = 0
    with existing_deployment(config, data) as deployment:
        waiting = open_rejects(deployment, flags.over(deployment.settings.mapping))
        while batch := list(islice(waiting, BATCH)):
            if resend:
                deployment.publish(event for each in batch for event in each.events)
            readable += sum(bool(each.events) for each in batch)
            for letter in (each.letter for each in batch if not (resend and each.events)):
                reasons[kind := letter.reason.partition(": ")[0]] += 1
                examples.setdefault(kind, letter)
                if as_json:
                    print(msgspec.json.encode(letter).decode())
    if as_json:
        return
    for kind, count in reasons.most_common(REASONS):
        letter, origin = examples[kind], examples[kind].origin
        print(f"{count:,}: {printable(letter.reason)}")
        print(
            f"  {origin.topic} {origin.partition}/{origin.offset}: {printable(letter.record[:200])}"
        )
    if resend:
        print(f"Sent {readable:,} records again; {reasons.total():,} are still rejected.")
    else:
        print(f"{reasons.total():,} rejected records, of which --resend can read {readable:,}.")
