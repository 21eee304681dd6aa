"""The seeded fault suite. CLICKLOOP_FAULTS=long makes it long; CLICKLOOP_FAULT_SEED varies it.

The numbers are checked after every round, so that a later rebuild cannot hide an earlier error.
"""

import os
import time
from collections import Counter

import pytest

from tests.faults.catalogue import (
    FAULTS,
    REDIS_FAULTS,
    freeze_past_the_session,
)
from tests.faults.rig import Rig
from tests.faults.saboteur import STEPS
from tests.faults.senders import SENDERS
from tests.faults.stores import ClusteredRedis, SingleRedis

LONG = os.environ.get("CLICKLOOP_FAULTS") == "long"
SEED = int(os.environ.get("CLICKLOOP_FAULT_SEED", "1"))
FAULTS_A_ROUND = 7
EVENTS_A_FAULT = 5_000 if LONG else 1_000
# The others, which are slow, come twice each.
TIMES_IN_A_LONG_RUN = (
    dict.fromkeys(["kill bandit", "kill deers", "older snapshot", "lost reply"], 24)
    | dict.fromkeys(["kill ingest", "redis full", "failover"], 14)
    | dict.fromkeys(["older snapshot while quiet", "workers join or leave"], 8)
    | dict.fromkeys([f"kill once {step}" for step in STEPS], 6)
    | dict.fromkeys(["freeze past the session", "redis hangs", "kill api", "kill trainer"], 3)
)


def plan(kind, rng):
    """Rounds of faults. Emptying Redis has a round to itself, as it would mend anything, and an
    early one, as a rebuild takes longer with every event.
    """
    if LONG:
        names = [name for name in FAULTS for _ in range(TIMES_IN_A_LONG_RUN.get(name, 2))]
    elif kind is SingleRedis:
        names = [*FAULTS]
    else:
        names = [*REDIS_FAULTS, "kill once sent", "freeze past the session"]
    rng.shuffle(names)
    light = [name for name in names if name != "redis emptied"]
    rounds = [light[n : n + FAULTS_A_ROUND] for n in range(0, len(light), FAULTS_A_ROUND)]
    for _ in range(len(names) - len(light)):
        rounds.insert(rng.randint(1, 1 + len(rounds) // 4), ["redis emptied"])
    return rounds


@pytest.mark.parametrize("kind", [SingleRedis, ClusteredRedis])
def test_no_fault_loses_or_doubles_an_event(kind, three_brokers, tmp_path):
    injected = Counter()
    with kind(tmp_path) as store, Rig(tmp_path, three_brokers, store, SEED) as rig:
        for faults in plan(kind, rig.rng):
            rig.begin_round(EVENTS_A_FAULT * len(faults))
            for name in faults:
                started = time.monotonic()
                FAULTS[name](rig, EVENTS_A_FAULT)
                injected[name] += 1
                print(f"{injected.total():4} {name} ({time.monotonic() - started:.1f} s)")
            rig.end_round()
            print(f"     exact after {injected.total() * EVENTS_A_FAULT:,} distinct events")
    print(f"{kind.__name__}: sent {dict(rig.sent)}")
    if kind is SingleRedis or LONG:
        assert (injected.keys(), rig.sent.keys()) == (FAULTS.keys(), SENDERS.keys())


def test_without_the_revision_check_the_suite_fails(three_brokers, tmp_path):
    with (
        SingleRedis(tmp_path) as store,
        Rig(tmp_path, three_brokers, store, SEED, roles=["bandit"]) as rig,
    ):
        rig.begin_round(2_000)
        freeze_past_the_session(rig, 2_000, role="bandit", REVISION_CHECK="off")
        with pytest.raises(AssertionError, match="the counts of"):
            rig.end_round()
