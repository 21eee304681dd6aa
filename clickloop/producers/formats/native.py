"""clickloop's own events."""

import msgspec

from clickloop.events import Message, text
from clickloop.producers.formats.base import Mapping, Translate

_decode = msgspec.json.Decoder(Message).decode


def translator(mapping: Mapping) -> Translate:
    def translate(record: bytes) -> list[Message]:
        message = _decode(record)
        if message.type == "impression":
            message.slot = text(message.slot) or mapping.slot
        return [message]

    return translate
