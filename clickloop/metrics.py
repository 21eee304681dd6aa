"""Every metric, with the role that reports it.

What lies in the store is reported by each API replica alike, so take the `max` of those series
over replicas, and the `sum` of the others.
"""

import os
from typing import NamedTuple

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client import generate_latest as _generate
from prometheus_client.multiprocess import MultiProcessCollector

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

# Workers. They count a batch once it is committed, and start again from 0 when restarted.
EVENTS = Counter(
    "clickloop_events",
    "Events by type and fate: counted, duplicate, rejected, forwarded, erased or ignored",
    ["worker", "type", "fate"],
)
UNMATCHED = Counter(
    "clickloop_unmatched_outcomes",
    "Clicks and orders that stopped waiting for an impression, by reason",
    ["worker", "reason"],
)
SUPERSEDED = Counter(
    "clickloop_superseded_commits",
    "Commits refused because the partition had changed, after which it was read again",
    ["worker"],
)
BATCH_SECONDS = Histogram(
    "clickloop_batch_seconds", "Time to join and commit a batch", ["worker"], buckets=_SECONDS
)
FRESHNESS = Histogram(
    "clickloop_freshness_seconds",
    "Time from the arrival of a batch's first record to its commit",
    ["worker"],
    buckets=(*_SECONDS[4:], 600, 3600),
)
WORKER_LAG = Gauge(
    "clickloop_worker_lag",
    "Unread records in the partitions of this worker",
    ["worker"],
    multiprocess_mode="livemostrecent",
)

# Trainer.
TRAINING_ROUNDS = Counter(
    "clickloop_training_rounds",
    "Rounds by result: published, rested, flawed or superseded",
    ["slot", "result"],
)
TRAINING_SECONDS = Histogram(
    "clickloop_training_seconds", "Time of a round that trained", ["slot"], buckets=(*_SECONDS, 600)
)

# API.
REQUEST_SECONDS = Histogram(
    "clickloop_request_seconds", "Time to answer", ["route", "status"], buckets=_SECONDS
)
RECEIVED = Counter(
    "clickloop_received_events", "Events posted, by fate: accepted, rejected or ignored", ["fate"]
)
DECISIONS = Counter(
    "clickloop_decisions",
    "Recommendations by source; slots that are unknown to the deployment share the empty name",
    ["slot", "source", "degraded", "known_user"],
)
UNLOGGED_DECISIONS = Counter(
    "clickloop_unlogged_decisions", "Decisions that could not be written to their topic"
)


class Stored(NamedTuple):
    """A gauge that the API reads from the store at each scrape."""

    name: str
    help: str
    labels: tuple[str, ...] = ("slot",)


DEGRADED = Stored(
    "clickloop_degraded", "1 while this replica cannot reach the log or the store", ()
)
LAG = Stored("clickloop_lag", "Records that a kind of worker has not committed", ("worker",))
READ_UNTIL = Stored(
    "clickloop_read_until_timestamp_seconds",
    "Arrival time up to which a kind of worker has read every partition; 0 before it has begun",
    ("worker",),
)
HALTED = Stored("clickloop_halted_partitions", "Partitions that wait for `resume`", ("worker",))
STORE_BYTES = Stored("clickloop_store_bytes", "Memory in use by the fullest store server", ())
STORE_LIMIT = Stored("clickloop_store_limit_bytes", "That server's limit; 0 for none", ())
IMPRESSIONS = Stored("clickloop_impressions", "Impressions counted")
SUCCESSES = Stored("clickloop_successes", "Impressions that became successes")
ITEM_IMPRESSIONS = Stored(
    "clickloop_item_impressions", "Impressions of a slot's 20 most shown items", ("slot", "item")
)
ITEM_SUCCESSES = Stored("clickloop_item_successes", "Successes of those items", ("slot", "item"))
LIFT = Stored(
    "clickloop_lift",
    "Relative return over the holdout (0.5 is 50%): its estimate, and its 95% low and high",
    ("slot", "bound"),
)
EXTRA_REVENUE = Stored("clickloop_extra_revenue", "What that has earned in the last 8 days")
REPLAY_USERS = Stored("clickloop_replay_users", "Users whose visits are in the replay buffer")
REPLAY_SIZE = Stored("clickloop_replay_transitions", "Transitions that the model last learnt from")
MODEL_VERSION = Stored("clickloop_model_version", "The version to be served")
MODEL_AGE = Stored("clickloop_model_age_seconds", "Time since that version was published")
LOSS = Stored("clickloop_model_loss", "Its training loss")
Q_MIN = Stored("clickloop_model_q_min", "Its lowest Q value in training")
Q_MAX = Stored("clickloop_model_q_max", "Its highest Q value in training")
MODEL_PINNED = Stored("clickloop_model_pinned", "1 while a version is pinned")
RETRAIN_EVERY = Stored("clickloop_retrain_every_seconds", "The slot's `retrain_every`")

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


def exposition() -> bytes:
    """This process's metrics or, under `clickloop up`, those of all its roles."""
    if SHARED_FOLDER not in os.environ:
        return _generate(REGISTRY)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return _generate(registry)
