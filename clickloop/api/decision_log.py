"""Write decisions to their topic without ever holding up an answer."""

from collections import deque
from itertools import count

from clickloop import metrics
from clickloop.errors import Unavailable
from clickloop.state.deployment import Deployment

FLUSH_SECONDS = 0.05  # a longer one would hold the interpreter for longer at a time
BACKLOG_BYTES = 32 * 1024 * 1024
_BATCH = 10_000
_TURNS_PER_LOOK = 200  # at the number of partitions


class DecisionLog:
    """During an outage decisions wait in memory; past the bound they are dropped and counted."""

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._waiting: deque[tuple[bytes, bytes]] = deque()
        self._added = self._removed = 0  # bytes; each is written by one thread only
        self._turns = count()
        self._partitions = 0

    def add(self, user: str, decision: bytes) -> None:
        if self._added - self._removed > BACKLOG_BYTES:
            metrics.UNLOGGED_DECISIONS.inc()
        else:
            self._added += len(decision)
            self._waiting.append((user.encode(), decision))

    def flush(self) -> None:
        """After a failure a decision may be written twice; its id tells."""
        log, topic = self._deployment.log, self._deployment.topics.decisions
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
            try:
                turn = next(self._turns)
                if not self._partitions or turn % _TURNS_PER_LOOK == 0:
                    self._partitions = log.identify(topic).partitions
                partition = turn % self._partitions
                log.append(topic, [(partition, user, decision) for user, decision in batch])
            except Unavailable:
                self._partitions = 0
                self._waiting.extendleft(reversed(batch))
                return
            self._removed += sum(len(decision) for _, decision in batch)
            if len(batch) < _BATCH:
                return
