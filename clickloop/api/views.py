"""Keep a view of every slot current, so that choosing never waits for the log or the store."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from clickloop.api.slot_view import SlotView, SlotViewer
from clickloop.errors import Unavailable
from clickloop.health import Health
from clickloop.models.catalogue import EVERY_SLOT
from clickloop.state.checkpoint import Checkpoint, read_checkpoints
from clickloop.state.deployment import Deployment

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 0.035  # of a request with the store; then it goes on with what was last known
STORE_SECONDS = 0.05
LOG_SECONDS = 0.2
SLOT_SECONDS = 0.05  # of reading before the next slot has its turn
EAGER_SLOTS = 20
REST_FACTOR = 4  # a slot is refreshed once in so many times as long as that takes, at most
MODEL_REST = 4  # times that, for a slot with a model: counts only tell it which items there are
LONGEST_SHARED_REST_SECONDS = 2.0


class Pulse:
    """Whether a server answers. One that is slow to answer counts as down."""

    SLOW_SECONDS = 1.0

    def __init__(self) -> None:
        self._health = Health()
        self._failed = False
        self._asked_at = float("inf")

    @property
    def down(self) -> bool:
        return self._failed or time.monotonic() - self._asked_at > self.SLOW_SECONDS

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
    """Slots with settings or items of their own are always kept.

    Anyone can name other slots in events. Beyond a few, those are read only when they are asked
    for, and the least used make room.
    """

    def __init__(self, deployment: Deployment, health: Health) -> None:
        self.store_pulse, self.log_pulse = Pulse(), Pulse()
        self._deployment = deployment
        self._health = health
        self._shared = SlotViewer(deployment, EVERY_SLOT)  # for slots that nobody has heard of
        self._viewers: dict[str, SlotViewer] = {}  # replaced, never changed: others iterate
        self._busy: set[str] = set()
        self._catalogue_version = -1
        self._lock = threading.Lock()
        self.refresh()

    def __contains__(self, slot: str) -> bool:
        return slot in self._viewers

    def __getitem__(self, slot: str) -> SlotView:
        return self._viewers.get(slot, self._shared).view

    def slots(self) -> list[str]:
        return sorted(self._viewers)

    def is_unread(self, slot: str) -> bool:
        """Whether a slot that is being asked for has counts, but needs a `refresh` to show them."""
        if viewer := self._viewers.get(slot):
            viewer.used_at = time.monotonic()
        return viewer is None and slot in self._busy

    @property
    def degraded(self) -> bool:
        return self.store_pulse.down or self.log_pulse.down

    def tasks(self) -> list[tuple[Callable[[], None], float]]:
        """What to repeat in the background, and the seconds between."""
        return [(self._follow_store, STORE_SECONDS), (self._follow_control, LOG_SECONDS)]

    def refresh(self, slots: Collection[str] | None = None) -> None:
        """Bring those slots, or all that are kept, fully up to date. Raises `Unavailable`."""
        checkpoints = self._checkpoints(self._viewers.keys() if slots is None else slots)
        viewers = self._viewers
        for slot in viewers if slots is None else slots:
            viewers.get(slot, self._shared).refresh(checkpoints, None)

    def follow_catalogue(self) -> None:
        version = self._deployment.control.catalogue.version
        self._add_viewers(self._declared(), [])
        for viewer in self._shared, *self._viewers.values():
            viewer.follow_catalogue()
        self._catalogue_version = version

    def _follow_store(self) -> None:
        self._health.beat()
        with suppress(Unavailable):
            checkpoints = self._checkpoints()
            declared, viewers = self._declared(), self._viewers
            changing = {slot: each.cost for slot, each in viewers.items() if each.is_changing}
            for slot, viewer in viewers.items():
                if (started := time.monotonic()) >= viewer.rests_until:
                    before = time.thread_time()
                    viewer.refresh(checkpoints, SLOT_SECONDS)
                    viewer.cost += (time.thread_time() - before - viewer.cost) / 4
                    # Anyone can name slots, so those must not hold up the declared ones.
                    rivals = changing.keys() & declared if slot in declared else changing
                    rest = _rest(viewer.cost, [changing[rival] for rival in rivals])
                    viewer.rests_until = started + rest * (MODEL_REST if viewer.view.model else 1)

    def _follow_control(self) -> None:
        control, log = self._deployment.control, self._deployment.log
        with suppress(Unavailable):
            with self.log_pulse.asking():
                (end,) = log.ends(self._deployment.topics.control, 1)
            if end != control.offset:
                control.refresh()
        if control.catalogue.version != self._catalogue_version:
            self.follow_catalogue()

    def _checkpoints(self, asked_for: Collection[str] = ()) -> list[Checkpoint | None]:
        deployment = self._deployment
        with self.store_pulse.asking():
            checkpoints = read_checkpoints(deployment.store, "bandit", deployment.control.homes)
        self._busy = busy = {slot for each in checkpoints if each for slot in each.slots}
        declared = self._declared()
        room = max(EAGER_SLOTS - len(self._viewers.keys() - declared), 0)
        eager = islice(busy - declared - self._viewers.keys(), room)
        self._add_viewers(declared.union(eager, busy.intersection(asked_for)), checkpoints)
        return checkpoints

    def _declared(self) -> set[str]:
        control = self._deployment.control
        with control.lock:
            return control.catalogue.slots() | self._deployment.settings.slots.keys()

    def _add_viewers(self, slots: set[str], checkpoints: list[Checkpoint | None]) -> None:
        added = {slot: SlotViewer(self._deployment, slot) for slot in slots - self._viewers.keys()}
        if not added:
            return
        for viewer in added.values() if checkpoints else ():  # before any request can see it
            viewer.refresh(checkpoints, None)
        declared = self._declared()
        with self._lock:
            viewers = added | self._viewers
            others = sorted(viewers.keys() - declared, key=lambda slot: viewers[slot].used_at)
            for slot in others[: -self._deployment.settings.limits.slots]:
                del viewers[slot]
            self._viewers = viewers


def _rest(cost: float, rivals: list[float]) -> float:
    """The slots that are changing share one allowance, and a small one leaves more to the rest."""
    shared = REST_FACTOR * sum(min(each, cost) for each in rivals)
    return max(REST_FACTOR * cost, min(shared, LONGEST_SHARED_REST_SECONDS))
