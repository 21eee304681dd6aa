"""Report what lies in the store as Prometheus gauges."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from prometheus_client.metrics_core import GaugeMetricFamily

from clickloop import clock, metrics
from clickloop.api.views import Views
from clickloop.errors import Unavailable
from clickloop.state.checkpoint import read_checkpoints
from clickloop.state.deployment import Deployment
from clickloop.state.layout import ingest_worker
from clickloop.state.replay_buffer import ReplayBuffer
from clickloop.state.status import read_status

ITEMS = 20  # of each slot
UNCONFIGURED_SLOTS = 50  # the busiest

Reading = tuple[metrics.Stored, tuple[str, ...], float]


class StoredGauges:
    """A Prometheus collector. During an outage it leaves out what it cannot read afresh.

    Counts from before the outage could outbid those of a replica that has seen a reset since.
    """

    def __init__(self, deployment: Deployment, views: Views) -> None:
        self._deployment = deployment
        self._views = views

    def collect(self) -> list[GaugeMetricFamily]:
        readings: list[Reading] = []
        if not self._views.degraded:
            with suppress(Unavailable):
                readings += self._servers()
                self._views.refresh()
                for slot in self._reported_slots():
                    readings += self._slot(slot)
        readings.append((metrics.DEGRADED, (), self._views.degraded))

        families: dict[metrics.Stored, GaugeMetricFamily] = {}
        for gauge, labels, value in readings:
            if gauge not in families:
                families[gauge] = GaugeMetricFamily(gauge.name, gauge.help, labels=gauge.labels)
            families[gauge].add_metric(labels, value)
        return list(families.values())

    def _reported_slots(self) -> list[str]:
        configured = self._deployment.settings.slots
        others = [slot for slot in self._views.slots() if slot not in configured]
        others.sort(key=lambda slot: -self._views[slot].evidence.failures.sum())
        return [*configured, *others[:UNCONFIGURED_SLOTS]]

    def _servers(self) -> Iterator[Reading]:
        status = read_status(self._deployment)
        for worker, progress in status.workers.items():
            yield metrics.LAG, (worker,), progress.lag
            yield metrics.HALTED, (worker,), len(progress.halted)
        for worker, partitions in self._partitions().items():
            checkpoints = read_checkpoints(self._deployment.store, worker, partitions)
            earliest = min(each.clock if each else 0 for each in checkpoints)
            yield metrics.READ_UNTIL, (worker,), earliest / clock.SECOND
        for slot, each in status.slots.items():
            if lift := each.lift:
                yield metrics.LIFT, (slot, "estimate"), lift.relative_return
                yield metrics.LIFT, (slot, "low"), lift.low
                yield metrics.LIFT, (slot, "high"), lift.high
                yield metrics.EXTRA_REVENUE, (slot,), lift.extra_revenue
        used, limit = self._deployment.store.memory()
        yield metrics.STORE_BYTES, (), used
        yield metrics.STORE_LIMIT, (), limit
        for slot, settings in self._deployment.settings.deers_slots.items():
            yield metrics.REPLAY_USERS, (slot,), ReplayBuffer(self._deployment, slot).users()
            yield metrics.MODEL_PINNED, (slot,), status.slots[slot].pinned is not None
            yield metrics.RETRAIN_EVERY, (slot,), settings.retrain_every / clock.SECOND

    def _partitions(self) -> dict[str, int]:
        """How many each kind of worker reads."""
        control = self._deployment.control
        ingests = {ingest_worker(name): each.partitions for name, each in control.sources.items()}
        return ingests | dict.fromkeys(self._deployment.workers, control.homes)

    def _slot(self, slot: str) -> Iterator[Reading]:
        view = self._views[slot]
        successes = view.evidence.successes
        impressions = successes + view.evidence.failures
        yield metrics.IMPRESSIONS, (slot,), float(impressions.sum())
        yield metrics.SUCCESSES, (slot,), float(successes.sum())
        for index in np.argsort(-impressions, kind="stable")[:ITEMS]:
            if view.present[index]:
                yield metrics.ITEM_IMPRESSIONS, (slot, view.items[index]), impressions[index]
                yield metrics.ITEM_SUCCESSES, (slot, view.items[index]), successes[index]
        if view.model:
            published, figures = view.model.published, view.model.published.figures
            yield metrics.MODEL_VERSION, (slot,), published.version
            yield metrics.MODEL_AGE, (slot,), (clock.now() - published.at) / clock.SECOND
            yield metrics.REPLAY_SIZE, (slot,), figures.transitions
            yield metrics.LOSS, (slot,), figures.loss
            yield metrics.Q_MIN, (slot,), figures.q_min
            yield metrics.Q_MAX, (slot,), figures.q_max
