"""Keep a view of every slot current, so that choosing never waits for the log or the store."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from clickloop.api.slot_view import SlotView, SlotViewer
from clickloop.errors import Unavailable
from clickloop.health import Health
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.state.checkpoint import Checkpoint, read_checkpoints
from clickloop.state.deployment import Deployment

logger = logging.getLogger(__name__)

STORE_SECONDS = 0.05
LOG_SECONDS = 0.2
SLOT_SECONDS = 0.05  # of reading before the next slot has its turn
REST_FACTOR = 8  # a slot rests so many times as long as its refresh took


class Pulse:
    """Whether a server answers. One that is slow to answer counts as down."""

    PATIENCE_SECONDS = 1.0

    def __init__(self) -> None:
        self._health = Health()
        self._failed = False
        self._asked_at = float("inf")

    @property
    def down(self) -> bool:
        return self._failed or time.monotonic() - self._asked_at > self.PATIENCE_SECONDS

    @contextmanager
    def asking(self) -> Iterator[None]:
        self._asked_at = time.monotonic()
        try:
            yield
        except Unavailable as error:
            self._failed = True
            self._health.report(str(error))
            raise
        else:
            self._failed = False
            self._health.report(None)
        finally:
            self._asked_at = float("inf")


class Views:
    def __init__(self, deployment: Deployment, health: Health) -> None:
        self.store_pulse, self.log_pulse = Pulse(), Pulse()
        self._deployment = deployment
        self._health = health
        # The viewer of EVERY_SLOT serves slots that nobody has heard of, from the shared items.
        self._viewers = {EVERY_SLOT: SlotViewer(deployment, EVERY_SLOT)}
        self._rest_until: dict[str, float] = {}
        self._lock = threading.Lock()
        self.refresh()

    def __contains__(self, slot: str) -> bool:
        return slot in self._viewers

    def __getitem__(self, slot: str) -> SlotView:
        return (self._viewers.get(slot) or self._viewers[EVERY_SLOT]).view

    def slots(self) -> list[str]:
        return sorted(self._viewers.keys() - {EVERY_SLOT})

    @property
    def degraded(self) -> bool:
        return self.store_pulse.down or self.log_pulse.down

    def tasks(self) -> list[tuple[Callable[[], None], float]]:
        """What to repeat in the background, and the seconds between."""
        return [(self._follow_store, STORE_SECONDS), (self._follow_control, LOG_SECONDS)]

    def refresh(self, slots: Iterable[str] | None = None) -> None:
        """Bring those slots, or all, fully up to date now. Raises `Unavailable`."""
        checkpoints = self._checkpoints()
        for slot in self._viewers if slots is None else slots:
            (self._viewers.get(slot) or self._viewers[EVERY_SLOT]).refresh(checkpoints, None)

    def follow_catalogue(self) -> None:
        self._add_viewers(())
        for viewer in self._viewers.values():
            viewer.follow_catalogue()

    def _follow_store(self) -> None:
        self._health.beat()
        with suppress(Unavailable):
            checkpoints = self._checkpoints()
            for slot, viewer in self._viewers.items():
                if (started := time.monotonic()) >= self._rest_until.get(slot, 0):
                    worked = time.thread_time()
                    viewer.refresh(checkpoints, SLOT_SECONDS)
                    self._rest_until[slot] = started + REST_FACTOR * (time.thread_time() - worked)

    def _follow_control(self) -> None:
        control, log = self._deployment.control, self._deployment.log
        with suppress(Unavailable):
            with self.log_pulse.asking():
                (end,) = log.ends(self._deployment.topics.control, 1)
            if end != control.offset:
                control.refresh()
                self.follow_catalogue()

    def _checkpoints(self) -> list[Checkpoint | None]:
        deployment = self._deployment
        with self.store_pulse.asking():
            checkpoints = read_checkpoints(deployment.store, "bandit", deployment.control.homes)
        self._add_viewers({slot for each in checkpoints if each for slot in each.slots})
        return checkpoints

    def _add_viewers(self, busy: Iterable[str]) -> None:
        settings, control = self._deployment.settings, self._deployment.control
        with control.lock:
            wanted = {*busy, *settings.slots, *control.catalogue.slots()}
        with self._lock:
            if new := wanted - self._viewers.keys():
                added = {slot: SlotViewer(self._deployment, slot) for slot in new}
                self._viewers = self._viewers | added  # a new dict: others iterate over the old
