"""The flags that override the `[mapping]` settings, for every command that reads a format."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from typing import Annotated, Any, get_args

import msgspec
import typer

from clickloop.errors import BadInput
from clickloop.mapping import Field, Mapping, Meaning

FormatName = Annotated[
    str,
    typer.Option("--format", help="native, metarank, segment, snowplow, ga4, ubi, csv or parquet."),
]
_TABLES = {"event": "events", "list_slot": "slots", "column": "columns"}  # by their flags
_TABS = {"tab": "\t", "\\t": "\t"}


def _flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@dataclass
class MappingFlags:
    slot: Annotated[str | None, _flag("SLOT", "For impressions that name none.")] = None
    event: Annotated[
        list[str] | None,
        _flag("NAME=TYPE", "Read your event as an impression, click or order, or ignore it."),
    ] = None
    user: Annotated[
        str | None, _flag("NAME,NAME", "Where the user id is; the first with a value counts.")
    ] = None
    list_slot: Annotated[
        list[str] | None, _flag("LIST=SLOT", "The slot of a named list; * for all the others.")
    ] = None
    column: Annotated[
        list[str] | None, _flag("FIELD=NAME", "The column, or dotted path, that holds a field.")
    ] = None
    category_field: Annotated[str | None, _flag("NAME", "Holds an item's category.")] = None
    repeat_seconds: Annotated[
        float | None, _flag("N", "Merge a tracker's repeats this close; else 5. 0 keeps them.")
    ] = None
    time_format: Annotated[str | None, _flag("FORMAT", "As for strptime, or epoch or excel.")] = (
        None
    )
    date_order: Annotated[str | None, _flag("dmy|mdy", "For dates such as 01/02/2024.")] = None
    time_zone: Annotated[str | None, _flag("ZONE", "Of times without one; else UTC.")] = None
    separator: Annotated[
        str | None, _flag("CHARACTER", "Between cells, if not a comma, semicolon or tab.")
    ] = None
    encoding: Annotated[str | None, _flag("NAME", "Of a file that is not Unicode.")] = None

    def over(self, mapping: Mapping) -> Mapping:
        """Raises `BadInput`."""
        values = msgspec.to_builtins(mapping)
        for flag, given in asdict(self).items():
            if flag in _TABLES:
                key = _TABLES[flag]
                values[key] = values.get(key, {}) | dict(_pair(flag, each) for each in given or ())
            elif given is not None:
                values[flag] = _TABS.get(given, given) if flag == "separator" else given
        try:
            return msgspec.convert(values, Mapping)
        except msgspec.ValidationError as error:
            cause, _, key = str(error).partition(" - at `$.")
            flag = f"--{key.rstrip('`').replace('_', '-')}: " if key else ""
            raise BadInput(flag + cause) from None


def with_mapping_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `MappingFlags` in place of the command's parameter `flags`."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "flags"]
    shared = inspect.signature(MappingFlags).parameters
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]

    @wraps(command)
    def run(**given: Any) -> None:
        flags = MappingFlags(**{name: given.pop(name) for name in shared})
        command(flags=flags, **given)

    run.__annotations__ = {each.name: each.annotation for each in parameters}
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    return run


def _pair(flag: str, given: str) -> tuple[str, str]:
    left, _, right = given.partition("=") if flag == "column" else given.rpartition("=")
    if flag == "column" and not (left in get_args(Field) and right):
        raise BadInput(f"--column takes FIELD=NAME, with a field of {', '.join(get_args(Field))}")
    if flag == "event" and not (left and right in get_args(Meaning)):
        raise BadInput(f"--event takes NAME=TYPE, with a type of {', '.join(get_args(Meaning))}")
    if not (left and right):
        raise BadInput("--list-slot takes LIST=SLOT")
    return left, right
