"""Users' histories: fresh from the store if it answers in time, or else as they last were."""

import asyncio
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from xxhash import xxh3_128_intdigest

from clickloop.api.batcher import resolve
from clickloop.api.views import PATIENCE_SECONDS, Pulse
from clickloop.errors import Unavailable
from clickloop.models.history import History
from clickloop.state.deployment import Deployment
from clickloop.state.histories import Reading, Subject, read_histories
from clickloop.state.layout import OPEN, user_key, worker_shard

REMEMBERED_USERS = 20_000
READS_AT_ONCE = 3  # so that a request need not wait out another read from a distant store

State = tuple[list[str], list[str]]  # clicked, skipped
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[State, int]).decode


class RecentHistories:
    """Runs on the event loop, as a thread would cost more in handing over than in reading.

    Requests that come together, or while all reads are under way, share the next read.
    """

    def __init__(self, deployment: Deployment, store_pulse: Pulse) -> None:
        self._deployment = deployment
        self._store_pulse = store_pulse
        self._gathering: _Party | None = None
        self._readers: set[asyncio.Task[None]] = set()
        self._thread = ThreadPoolExecutor(1)
        # By the subject's hash, packed: the state, and how far the control topic had been read.
        self._remembered: OrderedDict[int, bytes] = OrderedDict()

    async def get(self, subject: Subject) -> tuple[State, bool]:
        """The user's state, and whether it has just been read."""
        control, key = self._deployment.control, xxh3_128_intdigest(_pack(subject))
        asked_at = control.offset
        if not self._store_pulse.down:
            try:
                history = await self._ask_for(subject)
            except Unavailable:
                pass
            else:
                state = history.clicked_items, history.skipped_items
                self._remember(key, state, asked_at)
                return state, True
        if packed := self._remembered.get(key):
            state, read_at = _unpack(packed)
            if not control.erased_since(user_key(subject[1]), read_at):
                return state, False
        return ([], []), False

    async def connect(self) -> None:
        """Ahead of a request, which could not wait for that. Repeat it to keep connections open."""
        if self._deployment.settings.deers_slots:
            store, homes = self._deployment.store, range(self._deployment.control.homes)
            asks = [(worker_shard("deers", home), {OPEN: [b""]}) for home in homes]
            with suppress(Unavailable):
                await asyncio.gather(*(store.get_each_async(asks) for _ in range(READS_AT_ONCE)))

    def _ask_for(self, subject: Subject) -> asyncio.Future[History]:
        if self._gathering is None or self._gathering.is_over:
            self._gathering = _Party()
            if len(self._readers) < READS_AT_ONCE:
                self._readers.add(asyncio.create_task(self._read_parties()))
        return self._gathering.join(subject)

    async def _read_parties(self) -> None:
        while party := self._gathering:
            self._gathering = None
            if not party.is_over:
                try:
                    party.end(await self._read(party.subjects))
                except Exception as error:
                    party.end(error)
        self._readers.discard(asyncio.current_task())

    async def _read(self, subjects: list[Subject]) -> list[History]:
        reading = Reading(self._deployment, subjects)
        stored = await self._deployment.store.get_each_async(reading.asks)
        if reading.is_enough(stored):
            return reading.histories(stored)
        in_full = self._thread.submit(read_histories, self._deployment, subjects)
        return await asyncio.wrap_future(in_full)

    def _remember(self, key: int, state: State, read_at: int) -> None:
        self._remembered.pop(key, None)
        if any(state):  # users without a history need no room, and so push nobody out
            self._remembered[key] = _pack((state, read_at))
            if len(self._remembered) > REMEMBERED_USERS:
                self._remembered.popitem(last=False)


class _Party:
    """Requests that are read together, and give up together when the first has waited enough."""

    def __init__(self) -> None:
        self.subjects: list[Subject] = []
        self.is_over = False
        self._futures: list[asyncio.Future[History]] = []
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(PATIENCE_SECONDS, self.end, Unavailable("too slow"))

    def join(self, subject: Subject) -> asyncio.Future[History]:
        self.subjects.append(subject)
        self._futures.append(self._loop.create_future())
        return self._futures[-1]

    def end(self, histories: list[History] | Exception) -> None:
        self.is_over = True
        self._timer.cancel()
        resolve(self._futures, histories)
