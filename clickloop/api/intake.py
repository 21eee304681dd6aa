"""Turn the body of a request into events, in the native format or another."""

import gzip
import io
import zlib
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import cache
from itertools import islice

import msgspec
from msgspec import Raw, Struct
from xxhash import xxh3_64_intdigest

from clickloop import clock, limits
from clickloop.api import schemas
from clickloop.api.guard import Refused
from clickloop.api.long_arrays import is_longer
from clickloop.errors import BadInput
from clickloop.events import UNDECODABLE, decode_event, refuse_future
from clickloop.producers.formats import Translator, checked, translator
from clickloop.producers.record_file import GZIP_MAGIC
from clickloop.settings import Settings
from clickloop.state.dead_letters import DeadLetter, Origin, write_dead_letters
from clickloop.state.deployment import Deployment
from clickloop.state.edits import ItemEdit

Published = list[tuple[str, bytes]]
_INLINE_BYTES = 20_000
_TOO_MANY = f"more than {limits.BATCH_EVENTS:,} events in one request"


class Reading(Struct):
    """The query of `POST /v1/events`."""

    format: str = ""


class Receipt(schemas.Receipt, omit_defaults=True):
    """`accepted` counts events. `index` and `ignored`, which comes with a format, count records."""

    ignored: int | None = None


class Taken(Struct):
    events: Published = []
    edits: list[ItemEdit] = []
    rejected: list[schemas.Rejection] = []
    rejected_records: list[bytes] = []
    ignored: int | None = None

    def receipt(self) -> Receipt:
        return Receipt(len(self.events), self.rejected, self.ignored)


class _Batch(Struct):
    """How Segment's clients wrap their records."""

    batch: Raw = Raw(b"null")


_decode_one = msgspec.json.Decoder(Raw).decode
_decode_many = msgspec.json.Decoder(list[Raw]).decode
_decode_batch = msgspec.json.Decoder(_Batch).decode


class Intake:
    """May be shared between threads."""

    def __init__(self, settings: Settings) -> None:
        self._translator = cache(lambda name: translator(name, settings.mapping))
        # A client's token must not be a way round the admin's.
        tokens = settings.client_token, settings.monitor_token, settings.admin_token
        self._takes_items = not any(tokens)

    def take(self, body: bytes, format_name: str) -> Taken:
        """Raises `BadInput` or `Refused` for the body as a whole; never for one record of it."""
        translate = self._translator(format_name.strip().lower()) if format_name else None
        records = _records(_inflated(body).removeprefix(BOM_UTF8), is_foreign=bool(translate))
        if len(records) > limits.BATCH_EVENTS:
            raise Refused(413, _TOO_MANY)
        taken, now = Taken(ignored=0 if translate else None), clock.now()
        for index, record in enumerate(records):
            try:
                if translate:
                    self._add_translated(taken, translate, bytes(record), now)
                else:
                    event = decode_event(record)
                    refuse_future(event, now)
                    taken.events.append((event.user, bytes(record)))
            except BadInput as error:
                taken.rejected.append(schemas.Rejection(index, str(error)))
                taken.rejected_records.append(bytes(record))
        return taken

    def _add_translated(self, taken: Taken, translate: Translator, record: bytes, now: int) -> None:
        found = [checked(each, now) for each in translate(record)]
        taken.ignored = (taken.ignored or 0) + (not found)
        for each in found:
            if not isinstance(each, ItemEdit):
                taken.events.append((each[0].user, each[1]))
            elif self._takes_items:
                taken.edits.append(each)
            else:
                raise BadInput("items are described with the admin's token, by PUT /v1/items")


def keep_rejects(deployment: Deployment, taken: Taken, path: str, format_name: str) -> None:
    """As dead letters, for a client that never reads which of its records were rejected."""
    letters = []
    for rejection, record in zip(taken.rejected, taken.rejected_records, strict=True):
        origin = Origin(path, 0, xxh3_64_intdigest(record) >> 1)  # the same for a retry
        letters.append(DeadLetter.of(rejection.reason, origin, record, format_name))
    write_dead_letters(deployment, path, letters)


def is_light(body: bytes) -> bool:
    """Whether it can be taken on the event loop without holding up other requests."""
    return len(body) <= _INLINE_BYTES and not body.startswith(GZIP_MAGIC)


def _inflated(body: bytes) -> bytes:
    if not body.startswith(GZIP_MAGIC):
        return body
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BadInput(f"the body is not whole gzip: {error}") from None
    if len(plain) > limits.BODY_BYTES:
        raise Refused(413, f"the body inflates to more than {limits.BODY_BYTES:,} bytes")
    return plain


def _records(body: bytes, is_foreign: bool) -> Sequence[bytes | Raw]:
    """One JSON object or an array. In other formats, also a batch, or one record a line."""
    try:
        whole = bytes(_decode_one(body))
        if whole.startswith(b"["):
            return _array(whole)
        if not whole.startswith(b"{"):
            raise BadInput("the body must be one event or an array of events")
        batch = bytes(_decode_batch(whole).batch) if is_foreign else b"null"
        return [whole] if batch == b"null" else _array(batch)
    except UNDECODABLE as error:
        lines = list(islice(filter(bytes.strip, io.BytesIO(body)), limits.BATCH_EVENTS + 1))
        is_cut_json = len(lines) == 1 and body.lstrip().startswith(b"{")
        if not is_foreign or not lines or is_cut_json or body.lstrip().startswith(b"["):
            raise BadInput(str(error)[:300]) from None
        return [line.rstrip(b"\r\n") for line in lines]


def _array(array: bytes) -> list[Raw]:
    if is_longer(array, limits.BATCH_EVENTS):
        raise Refused(413, _TOO_MANY)
    return _decode_many(array)
