"""Formats of clickstream records. Each is one module that turns a record into native events."""

from collections.abc import Callable

from clickloop.errors import BadInput
from clickloop.producers.formats import metarank, native
from clickloop.producers.formats.base import Mapping, Translate

FORMATS: dict[str, Callable[[Mapping], Translate]] = {
    "native": native.translator,
    "metarank": metarank.translator,
}


def translator(name: str, mapping: Mapping) -> Translate:
    if name.lower() not in FORMATS:
        raise BadInput(f"there is no format {name!r}; there are {', '.join(FORMATS)}")
    return FORMATS[name.lower()](mapping)
