"""The packed per-user records. Each begins with the arrival time after which it needs a look."""

import msgspec
from msgspec import Struct

from clickloop.models.history import History
from clickloop.models.ledger import Ledger
from clickloop.models.trail import Trail


class Expiring(Struct, array_like=True, gc=False):
    due: int


class StoredHistory(Expiring):
    history: History | bytes  # squeezed, unless the lexicon is full or the record is of format 1


class StoredTrail(Expiring):
    trail: Trail


pack = msgspec.msgpack.Encoder().encode
unpack_due = msgspec.msgpack.Decoder(Expiring).decode
unpack_history = msgspec.msgpack.Decoder(StoredHistory).decode
unpack_trail = msgspec.msgpack.Decoder(StoredTrail).decode
_unpack_ledger = msgspec.msgpack.Decoder(Ledger).decode


def unpack_ledger(packed: bytes | None) -> Ledger:
    return _unpack_ledger(packed) if packed else Ledger()
