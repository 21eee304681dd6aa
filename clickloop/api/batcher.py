"""Let many requests share one blocking call."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from clickloop.errors import Unavailable

Asked = TypeVar("Asked")
Answer = TypeVar("Answer")


class Batcher(Generic[Asked, Answer]):
    """While one call runs on its thread, the next batch gathers, up to `batch` of weight."""

    def __init__(
        self, call: Callable[[list[Asked]], Sequence[Answer]], batch: int, backlog: int
    ) -> None:
        self._call = call
        self._batch = batch
        self._backlog = backlog
        self._waiting: deque[tuple[Asked, int, asyncio.Future[Answer]]] = deque()
        self._weight = 0  # touched only on the event loop
        self._wake = threading.Event()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, asked: Asked, weight: int = 1) -> asyncio.Future[Answer]:
        """Call on the event loop. Raises `Unavailable` if too much is waiting already."""
        if self._weight and self._weight + weight > self._backlog:
            raise Unavailable("too many requests are waiting; try again")
        future = asyncio.get_running_loop().create_future()
        self._weight += weight
        self._waiting.append((asked, weight, future))
        self._wake.set()
        return future

    def _work(self) -> None:
        while self._wake.wait():
            self._wake.clear()
            while self._waiting:
                self._run_batch()

    def _run_batch(self) -> None:
        asked, futures, weight = [], [], 0
        while self._waiting and weight < self._batch:
            each, its_weight, future = self._waiting.popleft()
            asked.append(each)
            futures.append(future)
            weight += its_weight
        answers: Sequence[Answer] | Exception
        try:
            answers = self._call(asked)
        except Exception as error:
            answers = error
            while self._waiting:  # they would only wait out the same failure, batch after batch
                _, its_weight, future = self._waiting.popleft()
                futures.append(future)
                weight += its_weight
        futures[0].get_loop().call_soon_threadsafe(self._answer, futures, weight, answers)

    def _answer(
        self,
        futures: list[asyncio.Future[Answer]],
        weight: int,
        answers: Sequence[Answer] | Exception,
    ) -> None:
        self._weight -= weight
        resolve(futures, answers)


def resolve(futures: list[asyncio.Future[Answer]], answers: Sequence[Answer] | Exception) -> None:
    for index, future in enumerate(futures):
        if future.done():
            continue  # its request gave up
        if isinstance(answers, Exception):
            future.set_exception(answers)
        else:
            future.set_result(answers[index])
