"""Find values in a record, under names in any spelling and along dotted paths."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from clickloop.producers.cells import Record, by_folded, cached_by_keys, fold, nested

Paths = tuple[str, ...]  # the first with a value counts; one goes into a list by its first entry
_Route = tuple[int, str, "_Inside | None"]  # the field's number, a key, and what is left to do


class Finder:
    """Finds several fields at once. The records of a stream have few sets of keys, so it works
    out once for each set where to look.

    It adds to `met` the paths whose keys it comes across, with or without a value. `unset` is
    another way to write nothing.
    """

    def __init__(self, *fields: Paths, met: set[str] | None = None, unset: str = "") -> None:
        self.fields = fields
        self.met = set() if met is None else met
        self._unset = unset
        self.insides = {
            path: _Inside(path, self.met) for paths in fields for path in paths if "." in path
        }

    def __call__(self, *scopes: Record) -> list[Any]:
        """Each field's value from the first scope that has one; else None."""
        values: list[Any] = [None] * len(self.fields)
        unset = self._unset
        for scope in scopes:
            for field, key, inside in _routes(self, tuple(scope)):
                if values[field] is None:
                    value = inside(scope[key]) if inside else scope[key]
                    if value != "" and value != unset:
                        values[field] = value
        return values


class _Inside:
    """Follows a dotted path on from the value of its first key."""

    def __init__(self, path: str, met: set[str]) -> None:
        self._path, self._met, self._rest = path, met, path.partition(".")[2]
        self._find = Finder((self._rest,))

    def __call__(self, outer: Any) -> Any:
        if not isinstance(outer, dict):
            outer = nested(outer)
            if isinstance(outer, list) and outer:
                outer = outer[0]
            if not isinstance(outer, dict):
                return None
        value = outer.get(self._rest)
        if value is None or value == "":
            (value,) = self._find(outer)
        if value is not None or self._find.met:
            self._met.add(self._path)
        return value


def find(record: Record, paths: Paths) -> Any:
    """The first value that is there and not empty."""
    value = record.get(paths[0])
    return _finder(paths)(record)[0] if value is None or value == "" else value


_finder = lru_cache(maxsize=1_000)(Finder)


@cached_by_keys
def _routes(finder: Finder, keys: tuple[str, ...]) -> list[_Route]:
    routes: list[_Route] = []
    for field, paths in enumerate(finder.fields):
        for path in paths:
            if whole := [*_spellings(path, keys)]:  # also a path flattened into one header
                finder.met.add(path)
                routes += [(field, key, None) for key in whole]
            elif inside := finder.insides.get(path):
                outer = path.partition(".")[0]
                routes += [(field, key, inside) for key in _spellings(outer, keys)]
    return routes


def _spellings(name: str, keys: tuple[str, ...]) -> Iterator[str]:
    if name in keys:
        yield name
    if (key := by_folded(keys).get(fold(name))) and key != name:
        yield key
