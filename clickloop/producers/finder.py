"""Find values in a record, under names in any spelling and along dotted paths."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from clickloop.producers.cells import Record, by_folded, fold, nested

Paths = tuple[str, ...]  # the first with a value counts; one goes into a list by its first entry
_Route = tuple[int, str, Paths, str]  # the field's number, a key, what is left inside, the path


class Finder:
    """Finds several fields at once. The records of a stream have few sets of keys, so it works
    out once for each set where to look.

    It adds to `met` the paths that it comes across. `unset` is another way to write nothing.
    """

    def __init__(self, *fields: Paths, met: set[str] | None = None, unset: str = "") -> None:
        self.fields = fields
        self.met = set() if met is None else met
        self._unset = unset

    def __call__(self, *scopes: Record) -> list[Any]:
        """Each field's value from the first scope that has one; else None."""
        values: list[Any] = [None] * len(self.fields)
        unset = self._unset
        for scope in scopes:
            for field, key, inside, path in _routes(self, tuple(scope)):
                if values[field] is None:
                    value = scope[key]
                    if inside and (value := _find_inside(value, inside)) is not None:
                        self.met.add(path)
                    if value != "" and value != unset:
                        values[field] = value
        return values


def find(record: Record, paths: Paths) -> Any:
    """The first value that is there and not empty."""
    value = record.get(paths[0])
    return _finder(paths)(record)[0] if value is None or value == "" else value


_finder = lru_cache(maxsize=1_000)(Finder)


@lru_cache(maxsize=4_000)
def _routes(finder: Finder, keys: tuple[str, ...]) -> list[_Route]:
    routes: list[_Route] = []
    for field, paths in enumerate(finder.fields):
        for path in paths:
            outer, dot, rest = path.partition(".")
            if whole := [*_spellings(path, keys)]:  # also a path flattened into one header
                finder.met.add(path)
                routes += [(field, key, (), path) for key in whole]
            elif dot:
                routes += [(field, key, (rest,), path) for key in _spellings(outer, keys)]
    return routes


def _spellings(name: str, keys: tuple[str, ...]) -> Iterator[str]:
    if name in keys:
        yield name
    if (key := by_folded(keys).get(fold(name))) and key != name:
        yield key


def _find_inside(value: Any, paths: Paths) -> Any:
    if not isinstance(value, dict):
        value = nested(value)
        if isinstance(value, list) and value:
            value = value[0]
    return find(value, paths) if isinstance(value, dict) else None
