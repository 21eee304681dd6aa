"""`clickloop run` and `clickloop up`."""

import os
import tempfile
from enum import StrEnum
from typing import Annotated

import typer
from msgspec.structs import replace

from clickloop.cli.common import Config, Data, start_logging
from clickloop.cli.mapping_flags import FormatName, MappingFlags, with_mapping_flags
from clickloop.errors import BadInput
from clickloop.settings import load_settings

Port = Annotated[int | None, typer.Option(help="The port to listen on.")]
Supervised = Annotated[bool, typer.Option(hidden=True, help="Stop when standard input closes.")]


class Role(StrEnum):
    api = "api"
    bandit = "bandit"
    deers = "deers"
    trainer = "trainer"
    ingest = "ingest"


@with_mapping_flags
def run(
    role: Role,
    flags: MappingFlags,
    topic: Annotated[str, typer.Option(help="ingest: the Kafka topic to read.")] = "",
    format_name: FormatName = "native",
    port: Port = None,
    data: Data = None,
    config: Config = None,
    supervised: Supervised = False,
) -> None:
    """Run one role. They listen on ports 8080 (api) to 8084 (ingest) unless told otherwise."""
    from clickloop.cli.roles import run_role

    settings = load_settings(config, port=port, data=data)
    if (role is Role.ingest) != bool(topic):
        raise BadInput("the ingest role needs --topic, and no other role takes it")
    if topic and not settings.kafka:
        raise BadInput("ingest reads a Kafka topic: set CLICKLOOP_KAFKA and CLICKLOOP_REDIS")
    settings = replace(settings, mapping=flags.over(settings.mapping))
    if topic:
        from clickloop.producers.formats import translator

        translator(format_name, settings.mapping)  # to refuse a wrong one before anything starts
    start_logging(role)
    run_role(role.value, settings, supervised, topic, format_name)


def up(
    port: Port = None, data: Data = None, config: Config = None, supervised: Supervised = False
) -> None:
    """Run every role on this machine until stopped. The API listens on port 8080."""
    settings = load_settings(config, port=port, data=data)
    start_logging("api")
    with tempfile.TemporaryDirectory(prefix="clickloop-metrics-") as folder:
        # prometheus_client reads this when it is imported, here and in each child.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        from clickloop.cli.supervisor import run_all

        flags = ["--data", settings.data, *(["--config", str(config)] if config else [])]
        run_all(settings, flags, supervised)
