"""Publish a log file so that each of its events counts once, however often it is replayed."""

import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from hashlib import file_digest
from typing import Protocol

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_128

from clickloop import limits
from clickloop.errors import BadInput
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.producers.log_file import Encoded, LogFile
from clickloop.state.deployment import Deployment, home_of
from clickloop.state.edits import ItemEdit, edit_items
from clickloop.state.replays import ReplayProgress, read_replay_progress

BATCH_RECORDS = 10_000
BATCH_BYTES = 4 * 1024 * 1024
LOOK_SECONDS = 1.0  # between looks at how far the workers are


class Sink(Protocol):
    """Where producers send things: straight to the log, or through an API."""

    def publish(self, events: Iterable[tuple[str, bytes]]) -> None: ...

    def edit_items(self, slot: str, edits: Sequence[ItemEdit], add: bool = True) -> None: ...

    def replay_progress(self, name: str) -> ReplayProgress: ...


class LogSink:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment

    def publish(self, events: Iterable[tuple[str, bytes]]) -> None:
        self._deployment.publish(events)

    def edit_items(self, slot: str, edits: Sequence[ItemEdit], add: bool = True) -> None:
        edit_items(self._deployment, slot, edits, add)

    def replay_progress(self, name: str) -> ReplayProgress:
        return read_replay_progress(self._deployment, name)


class Chain:
    """Links each event to the one before it in its home partition, which takes each link once."""

    def __init__(self, name: str, marks: list[int]) -> None:
        self._name = name
        self._last = list(marks)

    def link(self, found: Encoded) -> bytes | None:
        """The event's JSON with its link, or None if its home has had it."""
        home = home_of(found.event.user, len(self._last))
        if found.number <= self._last[home]:
            return None
        link = msgspec.json.encode((self._name, found.number, self._last[home]))  # a `Replayed`
        linked = b'%b,"clickloop_replay":%b}' % (found.json[:-1], link)
        if len(linked) > limits.EVENT_BYTES:
            return found.json  # or its rejection would break the chain
        self._last[home] = found.number
        return linked


class Replay:
    """With `again`, the file counts once more: since the last reset, or as it is now read."""

    def __init__(self, file: LogFile, sink: Sink, again: bool = False) -> None:
        self.accepted = self.described = 0  # events and items that the sink has acknowledged
        self.skipped = 0  # events that an earlier replay has passed
        self.is_waiting = False
        self._file = file
        self._sink = sink
        self._again = again
        self._events: list[tuple[str, bytes]] = []
        self._edits: list[ItemEdit] = []
        self._looked_at = 0.0

    def run(self) -> Iterator[None]:
        """Yields after each batch and while it waits, for a progress bar."""
        name, progress = self._begin()
        chain, size = Chain(name, progress.marks), 0
        for count, found in enumerate(self._file, 1):
            if isinstance(found, ItemEdit):
                self._edits.append(found)
            elif linked := chain.link(found):
                self._events.append((found.event.user, linked))
                size += len(linked)
            else:
                self.skipped += 1
            if size >= BATCH_BYTES or count % BATCH_RECORDS == 0:
                yield from self._flush(name)
                size = 0
        yield from self._flush(name)

    def _begin(self) -> tuple[str, ReplayProgress]:
        """A replay is named after the file's content, and then after how it is read."""
        content, reading = self._content(), self._file.reading
        name = f"{content}.{xxh3_64_hexdigest(reading.encode())}"
        progress = self._sink.replay_progress(name)
        if progress.counted_otherwise and not self._again:
            raise BadInput(
                f"{self._file.path} has been replayed with other settings: `clickloop reset` the"
                " slots that it went to, so that nothing counts twice, and then give --again"
            )
        if self._again and progress.reset_at:
            name = f"{content}.{xxh3_64_hexdigest(f'{reading} {progress.reset_at}'.encode())}"
            progress = self._sink.replay_progress(name)
        return name, progress

    def _content(self) -> str:
        """A pipe cannot be known again."""
        content = secrets.token_hex(16)
        if self._file.path.is_file():
            try:
                with self._file.path.open("rb") as stored:
                    content = file_digest(stored, xxh3_128).hexdigest()
            except OSError as error:
                raise BadInput(f"cannot read {self._file.path}: {error.strerror}") from None
        return content

    def _flush(self, name: str) -> Iterator[None]:
        while self._events and time.monotonic() >= self._looked_at + LOOK_SECONDS:
            self.is_waiting = self._sink.replay_progress(name).wait
            self._looked_at = time.monotonic()
            if self.is_waiting:
                yield
                time.sleep(LOOK_SECONDS)
        if self._edits:
            self._sink.edit_items(EVERY_SLOT, self._edits, add=False)
            self.described += len(self._edits)
        if self._events:
            self._sink.publish(self._events)
            self.accepted += len(self._events)
        self._events, self._edits = [], []
        yield
