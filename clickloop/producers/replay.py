"""Publish a log file, in batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from clickloop.models.catalogue import EVERY_SLOT
from clickloop.producers.log_file import LogFile
from clickloop.state.deployment import Deployment
from clickloop.state.edits import ItemEdit, edit_items

BATCH_RECORDS = 10_000
BATCH_BYTES = 4 * 1024 * 1024


class Sink(Protocol):
    """Where producers send things: straight to the log, or through an API."""

    def publish(self, events: Iterable[tuple[str, bytes]]) -> None: ...

    def edit_items(self, slot: str, edits: Sequence[ItemEdit], add: bool = True) -> None: ...


class LogSink:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment

    def publish(self, events: Iterable[tuple[str, bytes]]) -> None:
        self._deployment.publish(events)

    def edit_items(self, slot: str, edits: Sequence[ItemEdit], add: bool = True) -> None:
        edit_items(self._deployment, slot, edits, add)


class Replay:
    def __init__(self, file: LogFile, sink: Sink) -> None:
        self.accepted = self.described = 0  # events and items that the sink has acknowledged
        self._file = file
        self._sink = sink
        self._events: list[tuple[str, bytes]] = []
        self._edits: list[ItemEdit] = []

    def run(self) -> Iterator[None]:
        """Yields after each batch, for a progress bar."""
        size = 0
        for found in self._file:
            if isinstance(found, ItemEdit):
                self._edits.append(found)
            else:
                self._events.append((found.event.user, found.json))
                size += len(found.json)
            if size >= BATCH_BYTES or len(self._events) + len(self._edits) >= BATCH_RECORDS:
                self._flush()
                size = 0
                yield
        self._flush()

    def _flush(self) -> None:
        if self._edits:
            self._sink.edit_items(EVERY_SLOT, self._edits, add=False)
            self.described += len(self._edits)
        if self._events:
            self._sink.publish(self._events)
            self.accepted += len(self._events)
        self._events, self._edits = [], []
