"""`clickloop replay`."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickloop.cli.common import Config, Data, progress
from clickloop.cli.mapping_flags import FormatName, MappingFlags, with_mapping_flags
from clickloop.cli.replay_report import print_receipt, print_survey
from clickloop.errors import BadInput
from clickloop.settings import Settings, load_settings

if TYPE_CHECKING:
    from clickloop.producers.log_file import LogFile
    from clickloop.producers.replay import Replay, Sink


@with_mapping_flags
def replay(
    file: Path,
    flags: MappingFlags,
    format_name: FormatName = "native",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report what the file holds; publish nothing.")
    ] = False,
    again: Annotated[
        bool,
        typer.Option(
            "--again", help="Count the file again, after a reset or with another mapping."
        ),
    ] = False,
    rejects: Annotated[
        typer.FileTextWrite | None,
        typer.Option(
            metavar="FILE",
            encoding="utf-8",
            help="List each rejected record's place and reason there.",
        ),
    ] = None,
    url: Annotated[str | None, typer.Option(help="Publish through the API there.")] = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Publish a log file to the events topic."""
    from clickloop.producers.advice import require_format
    from clickloop.producers.formats import Translator
    from clickloop.producers.log_file import LogFile

    settings = load_settings(config, data=data)
    translate = Translator(format_name, flags.over(settings.mapping))
    log_file = LogFile(file, translate, needs_user=bool(flags.user))
    if not file.exists():
        raise BadInput(f"there is no file {file}")
    require_format(log_file)
    if rejects:
        log_file.on_reject = lambda n, reason: print(
            json.dumps({log_file.unit: n, "reason": reason}), file=rejects
        )
    if dry_run:
        _survey(log_file, settings)
    else:
        _publish(log_file, settings, url, again)


def _publish(file: "LogFile", settings: Settings, url: str | None, again: bool) -> None:
    from clickloop.producers.advice import notes, on_reading, require_events
    from clickloop.producers.replay import LogSink, Replay
    from clickloop.state.deployment import Deployment

    with ExitStack() as resources:
        sink: Sink
        if url:
            from clickloop.producers.api_client import ApiClient

            sink = api = ApiClient(url, settings)
            where = api.address
        else:
            sink = LogSink(resources.enter_context(Deployment(settings)))
            where = "Kafka" if settings.kafka else settings.data
        publishing = Replay(file, sink, again)
        try:
            _follow(file, _telling_of_waits(publishing), lambda: publishing.accepted)
        finally:
            print_receipt(file, publishing.accepted, publishing.described, f"to {where}")
    if publishing.skipped:
        print(f"{publishing.skipped:,} more were left out, as an earlier replay had passed them.")
    require_events(file)
    for cause in filter(None, (on_reading(file), *notes(file))):
        print(cause)


def _telling_of_waits(publishing: "Replay") -> Iterator[None]:
    told = False
    for _ in publishing.run():
        if publishing.is_waiting and not told:
            print("Waiting for the workers, as the topic's retention would drop unread events.")
            told = True
        yield


def _survey(file: "LogFile", settings: Settings) -> None:
    from clickloop.producers.advice import advice, require_events
    from clickloop.producers.survey import Survey

    survey = Survey(file, settings)
    _follow(file, survey.run(), survey.events.total)
    credit = survey.credit()
    print_survey(survey, credit)
    require_events(file)
    for each in advice(survey, credit, settings):
        print(f"\n{each}")


def _follow(file: "LogFile", steps: Iterator[None], events: Callable[[], int]) -> None:
    size = file.path.stat().st_size
    with progress() as bar:
        task = bar.add_task(file.path.name, total=size or None, note="")
        for _ in steps:
            bar.update(task, completed=file.position, note=f"{events():,}")
        bar.update(task, completed=size)
