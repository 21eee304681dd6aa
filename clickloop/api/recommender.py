"""Choose the items for one request."""

import asyncio

import numpy as np
from xxhash import xxh3_64_intdigest

from clickloop.api.pool import Pool, looked_up, pool_of
from clickloop.api.recent_histories import RecentHistories, State
from clickloop.api.schemas import Ask
from clickloop.api.scorer import Scorer
from clickloop.api.slot_view import SlotView
from clickloop.api.views import PATIENCE_SECONDS, Views
from clickloop.decisions import Decision, Recommended, new_decision_id
from clickloop.errors import Unavailable
from clickloop.models.buckets import Source
from clickloop.models.choice import Choice
from clickloop.models.deers.ranker import Question
from clickloop.models.deers.shelf import Remainder
from clickloop.settings import Slot
from clickloop.state.deployment import Deployment


class Recommender:
    """Runs on the event loop."""

    def __init__(self, deployment: Deployment, views: Views, histories: RecentHistories) -> None:
        self._settings = deployment.settings
        self._views = views
        self._rng = np.random.default_rng()
        self._histories = histories
        self._scorer = Scorer(self._rng)

    def decide_at_once(self, ask: Ask) -> Decision | None:
        """None if something must be read first, which `decide` does."""
        slot = str(ask.slot)
        settings = self._settings.slot(slot)
        if settings.policy == "deers" or self._views.is_unread(slot):
            return None
        return self._without_model(ask, settings, self._views[slot], self._views.degraded, False)

    async def decide(self, ask: Ask) -> Decision:
        slot, user = str(ask.slot), str(ask.user)
        settings, degraded = self._settings.slot(slot), self._views.degraded
        state: State = [], []
        if settings.policy == "deers":
            state, is_fresh = await self._histories.get((slot, user))
            degraded |= not is_fresh
        if self._views.is_unread(slot) and not self._views.store_pulse.down:
            degraded |= not await self._read_slot(slot)

        view, known = self._views[slot], any(state)
        model = view.model
        if model is None or in_holdout(user, settings.holdout):
            return self._without_model(ask, settings, view, degraded, known)
        pool, offer = Pool(view.active, []), model.offer
        if ask.candidates is not None:
            pool = pool_of(view, ask)
            offer = model.ranker.offer(offer.shelf, pool.known, pool.unknown)
        elif ask.exclude:
            offer = Remainder(offer, looked_up(view, ask.exclude).known)
        choice = await self._scorer.submit(model, Question(state, offer, ask.k))
        items, version = _items(view, pool, choice), model.published.version
        return Decision(
            new_decision_id("deers"), "deers", degraded, known, version, items, slot, user
        )

    def _without_model(
        self, ask: Ask, settings: Slot, view: SlotView, degraded: bool, known: bool
    ) -> Decision:
        slot, user = str(ask.slot), str(ask.user)
        source: Source = "bandit" if settings.policy == "bandit" else "fallback"
        if in_holdout(user, settings.holdout):
            pool = pool_of(view, ask)
            source, choice = "holdout", self._at_random(view, pool, ask.k)
        elif ask.exclude and ask.candidates is None:
            pool, barred = Pool(view.active, []), looked_up(view, ask.exclude).known
            choice = view.posterior.choose_except(view.active, barred, ask.k, self._rng)
        else:
            pool = pool_of(view, ask)
            choice = view.posterior.choose(pool.known, ask.k, self._rng, len(pool.unknown))
        items = _items(view, pool, choice)
        return Decision(new_decision_id(source), source, degraded, known, None, items, slot, user)

    def _at_random(self, view: SlotView, pool: Pool, k: int) -> Choice:
        everything = pool.indices(view) if pool.unknown else pool.known
        chosen = self._rng.choice(everything, min(k, len(everything)), replace=False).tolist()
        return Choice(chosen, [0.0] * len(chosen), [1 / len(everything) for _ in chosen])

    async def _read_slot(self, slot: str) -> bool:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await asyncio.to_thread(self._views.refresh, [slot])
        except (TimeoutError, Unavailable):
            return False
        return True


def in_holdout(user: str, share: float) -> bool:
    """The same users in every slot, on every replica, and still in it when the share grows."""
    return share > 0 and xxh3_64_intdigest(user.encode()) < share * 2**64


def _items(view: SlotView, pool: Pool, choice: Choice) -> list[Recommended]:
    names = [
        view.items[i] if i < view.size else pool.unknown[i - view.size] for i in choice.indices
    ]
    return [*map(Recommended, names, choice.scores, choice.propensities)]
