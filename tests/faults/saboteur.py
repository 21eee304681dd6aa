"""`clickloop`, made to fail at one exact step of a worker's commit.

FAULT is `kill:STEP` or `freeze:STEP`. REVISION_CHECK=off makes every commit pass that check.
"""

import os
import signal
import sys

from clickloop.backends.redis_store import RedisStore
from clickloop.cli.main import main
from clickloop.workers.home import Home
from clickloop.workers.ingest import SourcePartition
from clickloop.workers.join import Join
from clickloop.workers.outbox import Outbox
from clickloop.workers.routing import Router

# Each fault strikes just after this call returns, while a batch is being consumed.
STEPS = {
    "sorted": (Router, "sort"),
    "joined": (Join, "add"),
    "forwarded": (Outbox, "forward"),
    "sent": (Home, "_send"),
    "committed": (Home, "_commit"),
}
SIGNALS = {"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}


def strike_after(owner, method, number):
    kind = SourcePartition if "ingest" in sys.argv else Home
    owner = kind if owner is Home else owner
    consume, original = kind.consume, getattr(owner, method)

    def strike(*arguments):
        original(*arguments)
        setattr(owner, method, original)
        os.kill(os.getpid(), number)

    def consume_armed(self, batch):
        kind.consume = consume
        setattr(owner, method, strike)
        consume(self, batch)

    kind.consume = consume_armed


def switch_off_the_revision_check():
    commit = RedisStore.commit

    def commit_regardless(self, shard, _, state, write):
        return commit(self, shard, self.heads([shard])[0].revision, state, write)

    RedisStore.commit = commit_regardless


if __name__ == "__main__":
    if fault := os.environ.get("FAULT"):
        kind, step = fault.split(":")
        strike_after(*STEPS[step], SIGNALS[kind])
    if os.environ.get("REVISION_CHECK") == "off":
        switch_off_the_revision_check()
    main()
