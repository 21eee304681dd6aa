"""`clickloop items`: the catalogue."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from clickloop.cli.common import Config, Data, existing_deployment, printable
from clickloop.cli.mapping_flags import MappingFlags
from clickloop.errors import BadInput
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.settings import load_settings

app = typer.Typer(help="Load, list, retire and restore items.", rich_markup_mode=None)
Slot = Annotated[str, typer.Option(help="Only in this slot; else in every slot.")]


@app.command()
def load(
    file: Path,
    slot: Slot = EVERY_SLOT,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=NAME", help="For item, category or value.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of a file that is not Unicode.")] = None,
    separator: Annotated[str | None, typer.Option(help="If not , or ; or a tab.")] = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Add or update items from CSV or JSON Lines: item, and category, active and value."""
    from clickloop.mapping import Mapping
    from clickloop.producers.item_file import read_items
    from clickloop.state.deployment import Deployment
    from clickloop.state.edits import edit_items

    flags = MappingFlags(column=column, encoding=encoding, separator=separator)
    edits = read_items(file, flags.over(Mapping()), print)
    with Deployment(load_settings(config, data=data)) as deployment:
        edit_items(deployment, slot, edits)
    print(f"Loaded {len(edits):,} items into {_where(slot)}.")


@app.command("list")
def list_items(
    slot: Annotated[str, typer.Option(help="Else the items that every slot shares.")] = EVERY_SLOT,
    as_json: Annotated[
        bool, typer.Option("--json", help="JSON Lines, which `load` reads.")
    ] = False,
    data: Data = None,
    config: Config = None,
) -> None:
    """List items: those that were loaded, and those that were only seen in impressions."""
    from clickloop.api.slot_view import read_view
    from clickloop.state.edits import ItemEdit

    with existing_deployment(config, data, with_items=True) as deployment:
        view = read_view(deployment, slot)
        values = deployment.control.catalogue.values(slot)
    active = set(view.active.tolist())
    for item in sorted(item for index, item in enumerate(view.items) if view.present[index]):
        index, category = view.index[item], view.categories.get(item)
        if as_json:
            edit = ItemEdit(item, category, not view.retired[index], values.get(item))
            print(msgspec.json.encode(edit).decode())
        else:
            state = "active" if index in active else "retired" if view.retired[index] else "lapsed"
            print(state, printable(item), printable(category or ""), sep="\t")


@app.command()
def retire(
    items: list[str], slot: Slot = EVERY_SLOT, data: Data = None, config: Config = None
) -> None:
    """Stop serving items. They keep their counts."""
    _set_active(items, slot, False, data, config)
    print(f"Retired {len(items):,} items in {_where(slot)}.")


@app.command()
def restore(
    items: list[str], slot: Slot = EVERY_SLOT, data: Data = None, config: Config = None
) -> None:
    """Serve retired items again."""
    _set_active(items, slot, True, data, config)
    print(f"Restored {len(items):,} items in {_where(slot)}.")


def _set_active(
    items: list[str], slot: str, active: bool, data: str | None, config: Path | None
) -> None:
    from clickloop.state.edits import ItemEdit, edit_items

    try:
        edits = msgspec.convert(
            [{"item": each, "active": active} for each in items], list[ItemEdit]
        )
    except msgspec.ValidationError as error:
        raise BadInput(str(error)) from None
    with existing_deployment(config, data, with_items=True) as deployment:
        catalogue = deployment.control.catalogue
        slots = [slot] if slot != EVERY_SLOT else [slot, *catalogue.slots()]
        known = {item for each in slots for item in catalogue.active(each)}
        if active and (unknown := [item for item in items if item not in known]):
            raise BadInput(f"{unknown[0]!r} was never loaded or retired in {_where(slot)}")
        edit_items(deployment, slot, edits, add=False)


def _where(slot: str) -> str:
    return "every slot" if slot == EVERY_SLOT else printable(slot)
