"""Choose the items for one request."""

import asyncio
from collections import OrderedDict
from functools import partial
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from clickloop.api.batcher import Batcher
from clickloop.api.schemas import Ask
from clickloop.api.slot_view import Served, SlotView
from clickloop.api.views import Views
from clickloop.decisions import Decision, Recommended, new_decision_id
from clickloop.errors import Unavailable
from clickloop.models.bandit.evidence import Indices
from clickloop.models.buckets import Source
from clickloop.models.choice import Choice
from clickloop.models.history import History
from clickloop.state.deployment import Deployment
from clickloop.state.histories import Subject, read_histories
from clickloop.state.layout import user_key

PATIENCE_SECONDS = 0.035  # with the store; then the answer goes out with what was last known
REMEMBERED_USERS = 20_000


State = tuple[list[str], list[str]]  # clicked, skipped


class Gathering(NamedTuple):
    states: list[State]
    choices: list[Choice]


class Pool(NamedTuple):
    """What may be chosen: items of the view, and candidates that it has never heard of."""

    known: Indices
    unknown: list[str]


class Recommender:
    """Runs on the event loop."""

    def __init__(self, deployment: Deployment, views: Views) -> None:
        self._deployment = deployment
        self._views = views
        self._rng = np.random.default_rng()
        self._histories = Batcher(partial(read_histories, deployment), batch=512, backlog=4_096)
        self._remembered: OrderedDict[Subject, tuple[History, int]] = OrderedDict()
        self._gathering: dict[tuple[int, int], Gathering] = {}  # by view and k

    async def decide(self, ask: Ask) -> Decision:
        slot, user = str(ask.slot), str(ask.user)
        settings = self._deployment.settings.slot(slot)
        history, degraded = History(), self._views.degraded
        if settings.policy == "deers":
            history, is_fresh = await self._history((slot, user))
            degraded |= not is_fresh

        if self._views.is_unread(slot) and not self._views.store_pulse.down:
            degraded |= not await self._read_slot(slot)

        view = self._views[slot]
        pool, version = _pool(view, ask), None
        source: Source
        if settings.holdout and in_holdout(user, settings.holdout):
            source, choice = "holdout", self._at_random(view, pool, ask.k)
        elif view.model:
            source, choice = "deers", await self._by_model(view, view.model, pool, history, ask.k)
            version = view.model.published.version
        else:
            source = "bandit" if settings.policy == "bandit" else "fallback"
            choice = view.posterior.choose(pool.known, ask.k, self._rng, len(pool.unknown))

        items = [
            Recommended(
                view.items[i] if i < view.size else pool.unknown[i - view.size], score, chance
            )
            for i, score, chance in zip(*choice, strict=True)
        ]
        known = bool(history.clicked or history.skipped)
        return Decision(
            new_decision_id(source), source, degraded, known, version, items, slot, user
        )

    def _at_random(self, view: SlotView, pool: Pool, k: int) -> Choice:
        everything = _numbered(view, pool)
        chosen = self._rng.choice(everything, min(k, len(everything)), replace=False).tolist()
        return Choice(chosen, [0.0] * len(chosen), [1 / len(everything) for _ in chosen])

    async def _by_model(
        self, view: SlotView, model: Served, pool: Pool, history: History, k: int
    ) -> Choice:
        state = history.clicked_items, history.skipped_items
        if pool.known is view.active:
            return await self._with_others(view, model, state, k)
        if not pool.unknown:
            return model.ranker.choose(model.shelf, *state, pool.known, k, self._rng)
        items = [view.items[index] for index in pool.known] + pool.unknown
        shelf = model.ranker.prepare(items, view.categories)
        choice = model.ranker.choose(shelf, *state, None, k, self._rng)
        return choice._replace(indices=_numbered(view, pool)[choice.indices].tolist())

    async def _with_others(self, view: SlotView, model: Served, state: State, k: int) -> Choice:
        """Requests whose histories came in one read share one pass through the network."""
        key = id(view), k
        if key not in self._gathering:
            self._gathering[key] = Gathering([], [])
            asyncio.get_running_loop().call_soon(lambda: self._gathering.pop(key))
        gathering = self._gathering[key]
        place = len(gathering.states)
        gathering.states.append(state)
        await asyncio.sleep(0)  # by now it has been closed to newcomers
        if not gathering.choices:
            allowed = None if len(view.active) == view.size else view.active
            chosen = model.ranker.choose_for_many(
                model.shelf, gathering.states, allowed, k, self._rng
            )
            gathering.choices.extend(chosen)
        return gathering.choices[place]

    async def _read_slot(self, slot: str) -> bool:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await asyncio.to_thread(self._views.refresh, [slot])
        except (TimeoutError, Unavailable):
            return False
        return True

    async def _history(self, subject: Subject) -> tuple[History, bool]:
        """The user's history, and whether it has just been read."""
        control = self._deployment.control
        asked_at = control.offset
        if not self._views.store_pulse.down:
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    history = await self._histories.submit(subject)
            except (TimeoutError, Unavailable):
                pass
            else:
                self._remembered[subject] = history, asked_at
                self._remembered.move_to_end(subject)
                if len(self._remembered) > REMEMBERED_USERS:
                    self._remembered.popitem(last=False)
                return history, True
        history, read_at = self._remembered.get(subject, (History(), 0))
        return History() if control.erased_since(user_key(subject[1]), read_at) else history, False


def in_holdout(user: str, share: float) -> bool:
    """The same users in every slot, on every replica, and still in it when the share grows."""
    return xxh3_64_intdigest(user.encode()) < share * 2**64


def _pool(view: SlotView, ask: Ask) -> Pool:
    excluded = {str(item) for item in ask.exclude or ()}
    if ask.candidates is None:
        if not excluded:
            return Pool(view.active, [])
        gone = [index for item in excluded if (index := view.find(item)) is not None]
        return Pool(view.active[~np.isin(view.active, gone)], [])

    known, unknown = [], []
    for item in dict.fromkeys(map(str, ask.candidates)):
        if item not in excluded:
            if (index := view.find(item)) is None:
                unknown.append(item)
            else:
                known.append(index)
    indices = np.array(known, dtype=np.intp)
    return Pool(indices[~view.retired[indices]], unknown)


def _numbered(view: SlotView, pool: Pool) -> Indices:
    """Unknown items are numbered on from the view's last."""
    return np.append(pool.known, np.arange(view.size, view.size + len(pool.unknown)))
