"""Users' histories: fresh from the store if it answers in time, or else as they last were."""

import asyncio
from collections import OrderedDict

import msgspec
from xxhash import xxh3_128_intdigest

from clickloop.api.batcher import Batcher
from clickloop.api.views import PATIENCE_SECONDS, Pulse
from clickloop.errors import Unavailable
from clickloop.state.deployment import Deployment
from clickloop.state.histories import Subject, read_histories
from clickloop.state.layout import user_key

REMEMBERED_USERS = 20_000

State = tuple[list[str], list[str]]  # clicked, skipped
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[State, int]).decode


class RecentHistories:
    """Runs on the event loop."""

    def __init__(self, deployment: Deployment, store_pulse: Pulse) -> None:
        self._deployment = deployment
        self._store_pulse = store_pulse
        self._reader = Batcher(self._read, batch=512, backlog=4_096)
        # By the subject's hash, packed: the state, and how far the control topic had been read.
        self._remembered: OrderedDict[int, bytes] = OrderedDict()

    async def get(self, subject: Subject) -> tuple[State, bool]:
        """The user's state, and whether it has just been read."""
        control, key = self._deployment.control, xxh3_128_intdigest(_pack(subject))
        asked_at = control.offset
        if not self._store_pulse.down:
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    state = await self._reader.submit(subject)
            except (TimeoutError, Unavailable):
                pass
            else:
                self._remember(key, state, asked_at)
                return state, True
        if packed := self._remembered.get(key):
            state, read_at = _unpack(packed)
            if not control.erased_since(user_key(subject[1]), read_at):
                return state, False
        return ([], []), False

    def _read(self, subjects: list[Subject]) -> list[State]:
        histories = read_histories(self._deployment, subjects)
        return [(each.clicked_items, each.skipped_items) for each in histories]

    def _remember(self, key: int, state: State, read_at: int) -> None:
        self._remembered.pop(key, None)
        if any(state):  # users without a history need no room, and so push nobody out
            self._remembered[key] = _pack((state, read_at))
            if len(self._remembered) > REMEMBERED_USERS:
                self._remembered.popitem(last=False)
