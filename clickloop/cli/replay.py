"""`clickloop replay`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickloop.cli.common import Config, Data, printable, progress
from clickloop.cli.mapping_flags import FormatName, MappingFlags, with_mapping_flags
from clickloop.errors import BadInput
from clickloop.settings import load_settings

if TYPE_CHECKING:
    from clickloop.producers.log_file import LogFile
    from clickloop.producers.replay import Replay, Sink

REASONS = 5


@with_mapping_flags
def replay(
    file: Path,
    flags: MappingFlags,
    format_name: FormatName = "native",
    url: Annotated[str | None, typer.Option(help="Publish through the API there.")] = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Publish a file of JSON Lines, gzipped or not, to the events topic."""
    from clickloop.producers.api_client import ApiClient
    from clickloop.producers.formats import Translator
    from clickloop.producers.log_file import LogFile
    from clickloop.producers.replay import LogSink, Replay
    from clickloop.state.deployment import Deployment

    settings = load_settings(config, data=data)
    log_file = LogFile(file, Translator(format_name, flags.over(settings.mapping)))
    if not file.exists():
        raise BadInput(f"there is no file {file}")
    with ExitStack() as resources:
        sink: Sink
        if url:
            sink = api = ApiClient(url, settings)
            where = api.address
        else:
            sink = LogSink(resources.enter_context(Deployment(settings)))
            where = "Kafka" if settings.kafka else settings.data
        publishing = Replay(log_file, sink)
        try:
            with progress() as bar:
                task = bar.add_task(file.name, total=file.stat().st_size or None, note="")
                for _ in publishing.run():
                    bar.update(task, completed=log_file.position, note=f"{publishing.accepted:,}")
                bar.update(task, completed=file.stat().st_size)
        finally:
            _summarise(publishing, log_file, where)
    if log_file.rejected and not (publishing.accepted or publishing.described):
        raise BadInput(f"no line of {file} is an event in the {format_name} format; see --format")


def _summarise(publishing: "Replay", file: "LogFile", where: str) -> None:
    items = f", {publishing.described:,} item categories" if publishing.described else ""
    print(
        f"{publishing.accepted:,} events accepted, {file.ignored:,} ignored,"
        f" {file.rejected:,} rejected{items} (to {where})"
    )
    for reason, count in file.reasons.most_common(REASONS):
        print(f"  {count:,} from {file.unit} {reason.first:,}: {printable(reason.text)}")
