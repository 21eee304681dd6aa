"""All that a request needs to know about one slot, prepared in the background."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clickloop.api.quick_index import QuickIndex
from clickloop.clock import DAY, MINUTE
from clickloop.errors import BadInput
from clickloop.models.bandit.evidence import Evidence, Indices
from clickloop.models.bandit.policy import Bandit, Posterior
from clickloop.models.deers.ranker import Ranker
from clickloop.models.deers.shelf import Offer
from clickloop.state.checkpoint import Checkpoint, read_checkpoints
from clickloop.state.counts import SlotCounts
from clickloop.state.deployment import Deployment
from clickloop.state.model_shelf import ModelShelf, Published

logger = logging.getLogger(__name__)

ACTIVE_MINUTES = 7 * DAY // MINUTE  # for an item that is only seen in impressions
REBELIEVE_SECONDS = 10.0  # impressions age even while no count changes
MODEL_SECONDS = 0.5  # between looks for a new model, in the background


@dataclass(frozen=True)
class Served:
    """A model, ready for the items of a view."""

    published: Published
    ranker: Ranker
    offer: Offer  # of the active ones


@dataclass(frozen=True)
class SlotView:
    size: int  # `items` and `index` keep growing: only this many belong to the view
    items: list[str]
    index: dict[str, int]
    quick_index: QuickIndex
    active: Indices
    retired: NDArray[np.bool_]
    present: NDArray[np.bool_]  # listed, or shown since the last reset
    categories: dict[str, str]
    evidence: Evidence
    posterior: Posterior
    model: Served | None


class SlotViewer:
    """Keeps one slot's `view` current. If the store fails, the last one stands."""

    def __init__(self, deployment: Deployment, slot: str) -> None:
        self._deployment = deployment
        self._slot = slot
        self._settings = deployment.settings.slot(slot)
        self._counts = SlotCounts(deployment.store, deployment.series(slot))
        self._bandit = Bandit(self._settings.bandit)
        self._model: tuple[Published, Ranker] | None = None
        self._unusable: set[int] = set()
        self._catalogue_version = -1
        self._standing = np.zeros(0, np.int8)  # by item: 1 listed, -1 retired, 0 neither
        self._values = np.zeros(0)
        self._listed_categories: dict[str, str] = {}
        self._merged: tuple[object, object, dict[str, str]] = None, None, {}
        self._basis: object = None
        self._built_at = self._model_read_at = self._now = 0.0
        self._lock = threading.Lock()
        self.used_at = time.monotonic()
        self.rests_until = 0.0
        self.cost = 0.0  # seconds of a refresh, smoothed
        self.is_changing = False  # as of its last refresh
        self._read_catalogue()
        self.view = self._build(None)

    def refresh(
        self,
        checkpoints: Sequence[Checkpoint | None],
        seconds: float | None,
        with_model: bool = True,
    ) -> None:
        """Read for about so long, or else all that has changed."""
        with self._lock:
            if (series := self._deployment.series(self._slot)) != self._counts.series:
                self._counts, self._catalogue_version = (
                    SlotCounts(self._deployment.store, series),
                    -1,
                )
                self._bandit = Bandit(self._settings.bandit)
            version = self._counts.version
            self._counts.refresh(checkpoints, seconds)
            self._counts.refresh_buckets()
            self.is_changing = self._counts.version != version
            self._now = min((each.clock for each in checkpoints if each), default=0)
            if with_model and self._settings.policy == "deers":
                self._read_model(MODEL_SECONDS if seconds else 0)
            self._update()

    def follow_catalogue(self) -> None:
        """Needs no store, so that an item can be retired during an outage."""
        with self._lock:
            self._update()

    def _update(self) -> None:
        self._read_catalogue()
        version = self._model and self._model[0].version
        basis = self._counts.series, self._counts.version, self._catalogue_version, version
        if basis != self._basis or time.monotonic() > self._built_at + REBELIEVE_SECONDS:
            self.view = self._build(self.view if self.view.items is self._counts.items else None)
            self._basis, self._built_at = basis, time.monotonic()

    def _read_catalogue(self) -> None:
        control = self._deployment.control
        if control.catalogue.version_of(self._slot) == self._catalogue_version:
            return
        with control.lock:
            self._catalogue_version = control.catalogue.version_of(self._slot)
            listed = control.catalogue.active(self._slot)
            self._listed_categories = control.catalogue.categories(self._slot)
            values = control.catalogue.values(self._slot)
        listed_at = [self._counts.number(item) for item in listed]
        valued_at = [self._counts.number(item) for item in values]
        self._standing = np.zeros(len(self._counts.items), np.int8)
        self._standing[listed_at] = [1 if active else -1 for active in listed.values()]
        self._values = np.full(len(self._counts.items) if values else 0, np.nan)
        self._values[valued_at] = list(values.values())

    def _read_model(self, at_most_every: float) -> None:
        reset_at = self._deployment.control.resets.get(self._slot, 0)
        if self._model and self._model[0].reset_at < reset_at:
            self._model = None
        if time.monotonic() < self._model_read_at + at_most_every:
            return
        shelf, self._model_read_at = ModelShelf(self._deployment, self._slot), time.monotonic()
        for published in shelf.to_serve():
            if self._model and self._model[0].version == published.version:
                return
            if published.version not in self._unusable:
                try:
                    self._model = published, Ranker(shelf.weights(published.version))
                    return
                except BadInput as error:
                    self._unusable.add(published.version)
                    logger.error("model %d of %r: %s", published.version, self._slot, error)

    def _build(self, last: SlotView | None) -> SlotView:
        counts, size = self._counts, len(self._counts.items)
        evidence = counts.evidence(int(self._now))
        if len(self._values):
            evidence = replace(evidence, values=_padded(self._values, size, np.nan))
        standing, shown = _padded(self._standing, size, 0), counts.last_shown()
        recent = shown >= max(shown.max(initial=0) - ACTIVE_MINUTES, 0)
        active = np.flatnonzero((standing > 0) | (recent & (standing == 0)))
        if last and np.array_equal(active, last.active):
            active = last.active  # and with it, what has been worked out for it
        categories, quick = self._categories(), last.quick_index if last else None
        return SlotView(
            size,
            counts.items,
            counts.index,
            quick if quick and quick.size == size else QuickIndex(counts.items, quick),
            active,
            retired=standing < 0,
            present=(standing != 0) | (shown >= 0),
            categories=categories,
            evidence=evidence,
            posterior=self._bandit.believe(evidence),
            model=self._served(last.model if last else None, size, active, categories),
        )

    def _categories(self) -> dict[str, str]:
        """The same object for as long as they stay the same."""
        seen, listed, merged = self._merged
        if seen is not self._counts.categories or listed is not self._listed_categories:
            anew = self._counts.categories | self._listed_categories
            merged = merged if anew == merged else anew
            self._merged = self._counts.categories, self._listed_categories, merged
        return merged

    def _served(
        self, last: Served | None, size: int, active: Indices, categories: dict[str, str]
    ) -> Served | None:
        if self._model is None:
            return None
        published, ranker = self._model
        shelf = last.offer.shelf if last and last.ranker is ranker else None
        if shelf is None or shelf.size != size or shelf.categories is not categories:
            shelf = ranker.prepare(self._counts.items[:size], categories)
        elif last and last.offer.allowed is active:
            return last
        return Served(published, ranker, ranker.offer(shelf, active))


def read_view(deployment: Deployment, slot: str) -> SlotView:
    """Once, and without a model."""
    viewer = SlotViewer(deployment, slot)
    checkpoints = read_checkpoints(deployment.store, "bandit", deployment.control.homes)
    viewer.refresh(checkpoints, None, with_model=False)
    return viewer.view


def _padded(values: NDArray[np.generic], size: int, fill: float) -> NDArray[np.float64]:
    padded = np.full(size, fill, dtype=np.float64)
    padded[: len(values)] = values
    return padded
