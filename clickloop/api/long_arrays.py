"""Tell that a JSON array is too long without building it, which can take thirty times its size."""

from functools import cache

import msgspec
from msgspec import Raw


def is_longer(array: bytes, most: int) -> bool:
    """`array` is well-formed JSON without space around it. Anything but an array is not longer."""
    if not array.startswith(b"[") or array.count(b",") < most:
        return False
    try:
        _decoder(most).decode(memoryview(array)[:-1])
    except msgspec.ValidationError:  # a tuple's decoder stops at the first value too many
        return True
    except msgspec.DecodeError:  # and otherwise runs into the missing bracket
        pass
    return False


@cache
def _decoder(length: int) -> msgspec.json.Decoder[object]:
    return msgspec.json.Decoder(tuple[(Raw,) * length])  # type: ignore[misc]
