"""The item ids that one partition's closed histories hold as numbers."""

import sys
import threading
from collections import deque
from collections.abc import Iterable

import msgspec
from xxhash import xxh3_64_intdigest

from clickloop.backends.store import Store, Write
from clickloop.errors import Unavailable
from clickloop.models.history import History
from clickloop.models.history_code import expand, squeeze
from clickloop.state import layout

EDITION = b"edition"  # the field that says how many names there are, and their digest
MOST_NAMES = 250_000  # every API replica holds them; later items stay spelt out
_PAGE = 128  # names in each of the other fields
_EMPTY = b"0 0"

_unpack_page = msgspec.msgpack.Decoder(list[str]).decode


class Lexicon:
    """A copy of the stored one. A store that loses its last writes gives numbers out anew, so
    read `EDITION` together with the histories, and `follow` it before opening them.
    """

    def __init__(self, store: Store, shard: str, slot: str) -> None:
        self.table = layout.lexicon(slot)
        self._store = store
        self._shard = shard
        self._names: list[str] = []  # grows or is replaced, so that readers need no lock
        self._digest = 0
        self._numbers: dict[str, int] = {}  # filled only by a writer
        # Those that the names begin with: a slower thread may come with one that is older.
        self._editions: deque[bytes] = deque(maxlen=8)
        self._saved = 0
        self._lock = threading.Lock()

    def follow(self, edition: bytes | None) -> list[str]:
        """The names by number in that edition. Raises `Unavailable` if it is gone already."""
        edition = edition or _EMPTY
        with self._lock:
            if edition not in self._editions:
                if not self._read_up_to(edition):
                    self._names, self._numbers, self._digest = [], {}, 0
                    self._editions.clear()
                    if not self._read_up_to(edition):
                        raise Unavailable("the store changed while histories were being read")
                self._editions.appendleft(edition)
            self._saved = _count(edition)
            return self._names

    def has_followed(self, edition: bytes | None) -> bool:
        """Whether `follow` would now return without asking the store."""
        return not self._lock.locked() and (edition or _EMPTY) in self._editions

    def shortened(self, history: History) -> History | bytes:
        """For the partition's worker, which then calls `save`."""
        names, numbers = self._names, self._numbers
        items = dict.fromkeys(history.clicked_items + history.skipped_items)
        if len(numbers) < len(names):
            numbers |= {name: n for n, name in enumerate(names[len(numbers) :], len(numbers))}
        if new := [item for item in items if item not in numbers]:
            if len(names) + len(new) > MOST_NAMES:
                return history
            numbers |= {name: n for n, name in enumerate(new, len(names))}
            self._extend(new)
        return squeeze(history, numbers)

    def save(self, write: Write) -> None:
        names = self._names
        if self._saved < len(names):
            fields = write.put[self.table]
            for start in range(self._saved // _PAGE * _PAGE, len(names), _PAGE):
                fields[b"%d" % start] = msgspec.msgpack.encode(names[start : start + _PAGE])
            fields[EDITION] = self._edition()

    def _edition(self) -> bytes:
        return b"%d %d" % (len(self._names), self._digest)

    def _read_up_to(self, edition: bytes) -> bool:
        """Whether that edition is what is held here and the names after it."""
        held, count = len(self._names), _count(edition)
        if count <= held:
            return edition == self._edition()
        first = held // _PAGE * _PAGE
        starts = [b"%d" % start for start in range(first, count, _PAGE)]
        pages = self._store.get(self._shard, {self.table: starts})[self.table]
        names = [name for page in pages if page for name in _unpack_page(page)]
        self._extend(names[held - first : count - first])
        return edition == self._edition()

    def _extend(self, names: Iterable[str]) -> None:
        for name in names:
            self._names.append(sys.intern(name))  # partitions hold much the same names
            self._digest = xxh3_64_intdigest(name.encode(), self._digest)


class Lexicons(dict[tuple[str, str], Lexicon]):
    """By shard and slot."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __missing__(self, key: tuple[str, str]) -> Lexicon:
        return self.setdefault(key, Lexicon(self._store, *key))


def _count(edition: bytes) -> int:
    return int(edition.partition(b" ")[0])


def opened(stored: History | bytes, names: list[str]) -> History:
    return expand(stored, names) if isinstance(stored, bytes) else stored
