"""The `clickloop` command. Commands import what is heavy only when they run."""

import gc
import sys
from io import TextIOWrapper

import typer

from clickloop.cli import (
    demo,
    estimate,
    evaluate,
    experiment,
    items,
    operate,
    rejects,
    replay,
    serve,
    simulate,
    status,
)
from clickloop.errors import ClickloopError

# Between collections. At Python's 700, imports and batches are walked again and again as they grow.
YOUNG_OBJECTS = 50_000

app = typer.Typer(
    help="A streaming recommender: Thompson sampling and DEERS on Kafka and Redis.",
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    serve.up,
    serve.run,
    status.status,
    simulate.simulate,
    replay.replay,
    evaluate.evaluate,
    experiment.experiment,
    estimate.estimate,
    rejects.rejects,
    operate.models,
    operate.forget_source,
    operate.reset,
    operate.rebuild,
    operate.resume,
):
    app.command()(command)
app.add_typer(items.app, name="items")


def main() -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names come in any script
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="clickloop", standalone_mode=False))
    except ClickloopError as error:
        _fail(str(error))
    except typer.TyperException as error:
        _fail(error.format_message())
    except typer.Abort:
        _fail("stopped")
    finally:
        gc.freeze()  # or the exit would walk every object of every module, several times


def _fail(cause: str) -> None:
    print(f"clickloop: {' '.join(cause.split())}", file=sys.stderr)
    sys.exit(2)
