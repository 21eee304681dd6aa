"""The ingest role: read a topic in another format, and feed its events to their home partitions."""

import logging
from collections import Counter
from collections.abc import Sequence

from clickloop import clock
from clickloop.backends.log import Batch, Record
from clickloop.errors import BadInput
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.producers.formats import checked, translator
from clickloop.state.checkpoint import Checkpoint
from clickloop.state.control import Source
from clickloop.state.deployment import Deployment
from clickloop.state.edits import ItemEdit, edit_items
from clickloop.state.layout import ingest_worker
from clickloop.workers.outbox import Copy, Outbox
from clickloop.workers.partition import Fates, Partition

logger = logging.getLogger(__name__)

EVENTS_TO_MEET_COLUMNS = 1_000
EVENTS_A_RECORD = 2**16  # a copy's offset is its record's times this, plus its place in the record


class Ingest:
    """Loads the partitions of one source topic, which it only ever reads."""

    def __init__(self, deployment: Deployment, topic: str, format_name: str) -> None:
        if topic in deployment.topics:
            raise BadInput(f"{topic} is one of clickloop's own topics")
        self.deployment = deployment
        self.topic = topic
        self.format = format_name
        self.translate = translator(format_name, deployment.settings.mapping)
        self._events = 0

    def note(self, events: int) -> None:
        """Says once, after the first events, which of the mapping's columns none of them had."""
        if self._events < EVENTS_TO_MEET_COLUMNS <= self._events + events:
            for field, name in self.translate.unmet().items():
                logger.warning("no event so far has %r, the column for `%s`", name, field)
        self._events += events

    def load(self, number: int, topic_id: str, start: int) -> Partition:
        control = self.deployment.control
        if self.topic not in control.sources or control.sources[self.topic].partitions <= number:
            since = control.sources[self.topic].since if self.topic in control.sources else 0
            partitions = self.deployment.log.identify(self.topic).partitions
            control.append([Source(self.topic, partitions, since or clock.now())])
        return SourcePartition(self, number, topic_id, start)


class SourcePartition(Partition):
    def __init__(self, ingest: Ingest, number: int, topic_id: str, start: int) -> None:
        super().__init__(ingest.deployment, ingest_worker(ingest.topic), number, topic_id, start)
        self._ingest = ingest
        if not self._revision:
            self.checkpoint.missed = 0  # a source is taken as it is found
        self._since = ingest.deployment.control.sources[ingest.topic].since

    def consume(self, batch: Batch) -> None:
        outbox = Outbox(self._deployment, self._ingest.topic, self.checkpoint, self._ingest.format)
        fates: Fates = Counter()
        edits: list[tuple[Record, ItemEdit]] = []
        now = clock.now()
        for record in batch.records:
            arrived = self._arrival(record, now)
            try:
                records = self._ingest.translate(record.value) if record.value else ()
                if len(records) > EVENTS_A_RECORD:
                    raise BadInput(f"the record holds more than {EVENTS_A_RECORD:,} events")
                found = [checked(each, arrived) for each in records]
            except BadInput as error:
                outbox.reject(str(error), record.offset, record.value)
                continue
            edits += [(record, each) for each in found if isinstance(each, ItemEdit)]
            events = [each for each in found if not isinstance(each, ItemEdit)]
            fates["unknown", "ignored"] += not found
            entered = record.arrived if 0 < record.arrived < arrived else arrived
            for place, (event, json) in enumerate(events):
                default_ts = event.ts or self.checkpoint.next_stamp(entered)
                copy = Copy(record.offset * EVENTS_A_RECORD + place, arrived, default_ts, json)
                outbox.copies[self._deployment.home(event.user)].append(copy)
                fates[event.type, "forwarded"] += 1

        try:
            if edits:
                edit_items(self._deployment, EVERY_SLOT, [each for _, each in edits], add=False)
        except BadInput as error:
            for record, _ in edits:
                outbox.reject(str(error), record.offset, record.value)
        fates["unknown", "rejected"] += len(outbox.rejected)
        self._ingest.note(sum(map(len, outbox.copies.values())))
        outbox.forward()
        outbox.send_dead_letters()
        self._add_fates(fates)
        self.checkpoint.offset = batch.end
        self._commit(self._turn())
        self._report_fates(fates)

    def obey(self) -> None:
        """Nothing in the control topic concerns a source."""

    def tick(self, peers: Sequence[Checkpoint | None]) -> None:
        self._commit(self._turn())

    def _arrival(self, record: Record, now: int) -> int:
        """A record arrives when it entered its topic, so that an outage here makes none late.

        The backlog that was there before clickloop arrives as it is read, like a replayed file.
        """
        entered = record.arrived if self._since <= record.arrived <= now else now
        self.checkpoint.clock = max(self.checkpoint.clock, entered)
        return self.checkpoint.clock
