"""A log file held in memory, for the offline tools."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from clickloop import clock
from clickloop.errors import BadInput
from clickloop.events import Event
from clickloop.producers.log_file import Encoded
from clickloop.state.edits import ItemEdit


class WholeLog(NamedTuple):
    events: list[Event]  # stamped as if they had all arrived just now
    categories: dict[str, str]

    @classmethod
    def of(cls, records: Iterable[Encoded | ItemEdit]) -> "WholeLog":
        """Events without a time are taken to be a millisecond apart, in the order of the file."""
        log = cls([], {})
        for record in records:
            if isinstance(record, ItemEdit):
                if record.category is not None:
                    log.categories[str(record.item)] = str(record.category)
            else:
                log.events.append(record.event)
                log.categories.update(record.event.categories)
        now = clock.now()
        for offset, event in enumerate(log.events):
            event.stamp("file", offset, now, now - (len(log.events) - offset) * clock.MILLISECOND)
        return log

    def busiest_slot(self) -> str:
        """Raises `BadInput` if there is none."""
        slots = Counter(e.slot for e in self.events if e.type == "impression" and e.slot)
        if not slots:
            raise BadInput("the file holds no impressions; see --format")
        return slots.most_common(1)[0][0]
