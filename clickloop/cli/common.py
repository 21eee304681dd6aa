"""Options and output that several commands share."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickloop.errors import BadInput
from clickloop.settings import Settings, load_settings

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

    from clickloop.state.deployment import Deployment

Config = Annotated[
    Path | None, typer.Option(help="The settings file; else CLICKLOOP_CONFIG.", metavar="FILE")
]
Data = Annotated[
    str | None, typer.Option(help="The embedded mode's folder; else .clickloop.", metavar="DIR")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def start_logging(role: str) -> None:
    logging.basicConfig(
        format=f"%(asctime)s {role} %(levelname)s %(message)s", level=logging.WARNING
    )
    logging.getLogger("clickloop").setLevel(logging.INFO)
    # It logs every retry, and at lower levels its configuration. Its errors reach us anyway.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)


def existing_deployment(
    config: Path | None, data: str | None, with_items: bool = False
) -> "Deployment":
    """For commands that look or mend, to which a mistyped folder would seem an empty system."""
    from clickloop.state.deployment import Deployment, embedded_file

    settings = load_settings(config, data=data)
    if not settings.kafka and not embedded_file(settings, "log").is_file():
        raise BadInput(f"there is no data in {settings.data}: give --data, or set CLICKLOOP_KAFKA")
    return Deployment(settings, with_items)


def local_url(settings: Settings) -> str:
    return f"http://127.0.0.1:{settings.port or 8080}"


def console() -> "Console":
    """Names of slots and items are printed as text, never as markup."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(name: str) -> str:
    """With control characters escaped, which a terminal would obey."""
    return name if name.isprintable() else repr(name)


def progress() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    errors = Console(stderr=True)
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=errors,
        disable=not errors.is_terminal,
    )
