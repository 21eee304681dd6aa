"""Let requests share passes through a network."""

import asyncio
from collections import OrderedDict, deque

import numpy as np

from clickloop.api.batcher import resolve
from clickloop.api.slot_view import Served
from clickloop.models.choice import Choice
from clickloop.models.deers.ranker import Question

TURN_ITEMS = 14_000  # scored before the event loop attends to others: a few milliseconds
_STATE_ITEMS = 200  # what a user's state costs, in items

_Queue = deque[tuple[Question, asyncio.Future[Choice]]]


class Scorer:
    """Runs on the event loop. It never waits for company: what has gathered goes together."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._queues: OrderedDict[int, tuple[Served, _Queue]] = OrderedDict()

    def submit(self, model: Served, question: Question) -> asyncio.Future[Choice]:
        loop = asyncio.get_running_loop()
        if not self._queues:
            loop.call_soon(self._take_turn)
        future = loop.create_future()
        self._queues.setdefault(id(model), (model, deque()))[1].append((question, future))
        return future

    def _take_turn(self) -> None:
        key, (model, queue) = self._queues.popitem(last=False)
        questions, futures, items = [], [], 0
        while queue and items < TURN_ITEMS:
            question, future = queue.popleft()
            questions.append(question)
            futures.append(future)
            items += _STATE_ITEMS + min(len(question.offer), model.ranker.recall_size)
        if queue:
            self._queues[key] = model, queue
        try:
            choices = model.ranker.answer(model.offer.shelf, questions, self._rng)
        except Exception as error:
            resolve(futures, error)
        else:
            resolve(futures, choices)
        if self._queues:
            asyncio.get_running_loop().call_soon(self._take_turn)
