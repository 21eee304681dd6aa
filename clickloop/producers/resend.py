"""Send dead letters through again, under the mapping as it is now. Each counts only once."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from clickloop import clock
from clickloop.errors import BadInput
from clickloop.events import Message
from clickloop.mapping import Mapping
from clickloop.producers.formats import Translator, checked, translator
from clickloop.producers.log_file import Encoded
from clickloop.producers.replay import Chain
from clickloop.state.dead_letters import DeadLetter, Kept, read_dead_letters
from clickloop.state.deployment import Deployment
from clickloop.state.replays import read_marks

_BATCH = 1_000


class Reject(NamedTuple):
    letter: DeadLetter
    events: list[tuple[str, bytes]]  # ready to publish; none if it is still rejected


def open_rejects(deployment: Deployment, mapping: Mapping) -> Iterator[Reject]:
    """Those that have not been sent again. One that still fails has its reason of today."""
    translators = cache(partial(translator, mapping=mapping))
    letters, homes = read_dead_letters(deployment), range(deployment.control.homes)
    while batch := list(islice(letters, _BATCH)):
        names = [xxh3_128_hexdigest(kept.key) for kept in batch]
        all_marks = zip(*(read_marks(deployment, home, names) for home in homes), strict=True)
        for kept, name, marks in zip(batch, names, all_marks, strict=True):
            if max(marks) >= 0:
                continue
            try:
                found = _events(kept, translators(kept.letter.format))
            except BadInput as error:
                kept.letter.reason = str(error)
                yield Reject(kept.letter, [])
                continue
            chain = Chain(name, list(marks))
            if events := [(each.event.user, json) for each in found if (json := chain.link(each))]:
                yield Reject(kept.letter, events)


def _events(kept: Kept, translate: Translator) -> list[Encoded]:
    events = []
    for number, found in enumerate(translate(kept.letter.record.encode())):
        if isinstance(found, Message) and found.ts is None:
            found.ts = kept.written // clock.MILLISECOND
        if isinstance(each := checked(found, clock.now()), tuple):
            events.append(Encoded(*each, number))
    return events
