"""As much of a file as fits in memory, by whole users, so that outcomes keep their impressions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from xxhash import xxh3_64_intdigest

from clickloop.producers.log_file import Encoded
from clickloop.state.edits import ItemEdit


class UserSample:
    """The events of one user in `one_in`, which doubles whenever their JSON outgrows `size`."""

    def __init__(self, size: int, user_events: int) -> None:
        self.one_in = 1
        self.users: dict[str, list[Encoded]] = {}
        self._room = size
        self._sizes: Counter[str] = Counter()
        self._user_events = user_events

    def add(self, found: Encoded) -> None:
        user = found.event.user
        if self._takes(user) and len(own := self.users.setdefault(user, [])) < self._user_events:
            own.append(Encoded(found.event, b"", found.number))
            self._sizes[user] += len(found.json)
            self._room -= len(found.json)
        while self._room < 0:
            self.one_in *= 2
            for dropped in [each for each in self.users if not self._takes(each)]:
                del self.users[dropped]
                self._room += self._sizes.pop(dropped)

    def drawn_from(self, records: Iterable[Encoded | ItemEdit]) -> Iterator[Encoded | ItemEdit]:
        """Every item description, and then the sample in the order of the file."""
        for found in records:
            if isinstance(found, ItemEdit):
                yield found
            else:
                self.add(found)
        yield from sorted(chain.from_iterable(self.users.values()), key=lambda each: each.number)

    def _takes(self, user: str) -> bool:
        return self.one_in == 1 or xxh3_64_intdigest(user.encode()) % self.one_in == 0
