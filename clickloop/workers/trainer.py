"""The trainer: for each DEERS slot whose lease it holds, retrain and publish."""

import logging
import secrets
import threading
import time
from contextlib import suppress

import torch

from clickloop import clock, metrics
from clickloop.errors import BadInput, Unavailable
from clickloop.health import Health
from clickloop.models.deers.learner import Learner
from clickloop.state.deployment import Deployment
from clickloop.state.model_shelf import LEASE, Figures, ModelShelf
from clickloop.state.replay_buffer import ReplayBuffer

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
FIRST_MODEL_SECONDS = 2.0  # between rounds until a slot has a model, if that is sooner
RENEW_SECONDS = LEASE / clock.SECOND / 5


class Trainer:
    def __init__(self, deployment: Deployment, health: Health) -> None:
        torch.set_num_threads(1)  # the network is too small to gain from more
        name = secrets.token_hex(8)
        slots = deployment.settings.deers_slots
        self._slots = [SlotTrainer(deployment, slot, name, health) for slot in slots]
        self._deployment = deployment
        self._health = health

    def run(self, stop: threading.Event) -> None:
        # A thread of its own, so that a lease outlasts a long round but not a frozen process.
        keeper = threading.Thread(target=self._keep_leases, args=(stop,), daemon=True)
        keeper.start()
        while not stop.wait(TICK_SECONDS):
            self._health.beat()
            for slot in self._slots:
                if slot.holds_lease and slot.is_due:
                    try:
                        slot.train(stop)
                    except Unavailable as error:
                        self._health.report(str(error))
        keeper.join()

    def _keep_leases(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                for slot in self._slots:
                    slot.hold_lease(LEASE)
                self._deployment.log.ends(self._deployment.topics.control, 1)
                self._health.report(None)
            except Unavailable as error:
                self._health.report(str(error))
            stop.wait(RENEW_SECONDS)
        with suppress(Unavailable):
            for slot in self._slots:
                slot.hold_lease(0)


class SlotTrainer:
    def __init__(self, deployment: Deployment, slot: str, name: str, health: Health) -> None:
        self.holds_lease = False
        self._deployment = deployment
        self._slot = slot
        self._settings = deployment.settings.slot(slot)
        self._name = name
        self._health = health
        self._shelf = ModelShelf(deployment, slot)
        self._buffer = ReplayBuffer(deployment, slot)
        self._learner = self._new_learner(None)
        self._basis: tuple[int | None, int] | None = None  # the learner's version, and last reset
        self._next_round = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_round

    def hold_lease(self, span: int) -> None:
        self.holds_lease = self._shelf.hold(self._name, span)

    def train(self, stop: threading.Event) -> None:
        """One round. It ends early on `stop`, on losing the lease, or when the next one is due."""
        started, interval = time.monotonic(), self._settings.retrain_every / clock.SECOND
        self._next_round = started + FIRST_MODEL_SECONDS
        version, reset_at = self._catch_up()
        trails, categories = self._buffer.read(), self._buffer.categories()
        deadline = time.monotonic() + max(interval, 3 * (time.monotonic() - started))

        def keep_going() -> bool:
            self._health.beat()
            return self.holds_lease and not stop.is_set() and time.monotonic() < deadline

        self._basis = None  # until this round's work is either published or known to be none
        report = self._learner.train(trails, categories, self._settings.visit_gap, keep_going)
        if report is None:
            result = "rested"
        elif report.flaw:
            result = "flawed"
            logger.warning("not publishing a model for %r: %s", self._slot, report.flaw)
        else:
            figures = Figures(report.loss, report.q_min, report.q_max, report.transitions)
            version = self._shelf.publish(self._name, self._learner.export(), figures, reset_at)
            result = "published" if version else "superseded"
            logger.info("%s model %s for %r", result, version, self._slot)
            metrics.TRAINING_SECONDS.labels(self._slot).observe(time.monotonic() - started)
        metrics.TRAINING_ROUNDS.labels(self._slot, result).inc()
        self._basis = version, reset_at
        self._next_round = started + (interval if version else min(interval, FIRST_MODEL_SECONDS))

    def _catch_up(self) -> tuple[int | None, int]:
        """Carry on from the newest usable model in the store, whoever published it."""
        self._deployment.control.refresh()
        models = self._shelf.models()
        reset_at = self._deployment.control.resets.get(self._slot, 0)
        basis = models[0].version if models else None, reset_at
        if basis != self._basis:
            self._learner = self._new_learner(None)
            for model in models:
                try:
                    self._learner = self._new_learner(self._shelf.weights(model.version))
                    break
                except BadInput as error:
                    logger.warning("model %d of %r: %s", model.version, self._slot, error)
        return basis

    def _new_learner(self, weights: bytes | None) -> Learner:
        device = self._deployment.settings.device
        return Learner(self._settings.deers, secrets.randbits(63), device, weights)
