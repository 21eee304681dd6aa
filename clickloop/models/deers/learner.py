"""Q-learning from the replay buffer, one round at a time."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from clickloop.errors import BadInput
from clickloop.models.deers.arrays import Ints
from clickloop.models.deers.batches import Batch, Batches
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.loss import loss_of
from clickloop.models.deers.model import Counted, Header, Model, from_bytes, to_bytes
from clickloop.models.deers.network import Network
from clickloop.models.deers.optimiser import Optimiser, flattened
from clickloop.models.deers.rates import RATES
from clickloop.models.deers.replay import Progress, Replay, StepCache
from clickloop.models.deers.rows import MIN_IMPRESSIONS, assign_rows, rows_by_number
from clickloop.models.deers.sanity import flaw_of
from clickloop.models.deers.steps import SKIP, Steps
from clickloop.models.trail import Trail

LEAST_NEWS = 32  # impressions
LEAST_NEWS_SHARE = 0.001  # of the buffer: a round costs time in proportion to its size
FRESH_SHARE = 0.2  # of each batch, so that a large buffer does not drown what has just changed
SMALLEST_BATCH = 32
LEAST_CLICKS = 6  # in a batch, on average
MOST_GROWTH = 16  # of a batch, to hold that many
UPDATES_PER_PASS = 64  # a small buffer is cut into smaller batches, to get this many
FADED = 1e-15  # left to decay, unused embeddings would become denormal floats, which are slow
ENOUGH_CLICKS_EACH, ENOUGH_CLICKS = 2.5, 250  # for an item, or in all, to settle down to exploit
PROBE_STEPS, PROBE_ITEMS = 256, 32
SHAPE = (
    "history_length",
    "embedding_size",
    "hidden_size",
    "embedded_items",
    "embedded_categories",
    "network",
    "use_skips",
    "use_gru",
    "use_traits",
    "separate_layers",
)


class Report(NamedTuple):
    loss: float
    q_min: float
    q_max: float
    updates: int  # in this round
    transitions: int  # in the buffer, one for each impression
    flaw: str | None  # why this round's model must not be published


class Learner:
    """Trains one slot's model. Not for use from two threads at once.

    Carries on from `weights`, which an earlier `export` gave; raises BadInput if they are damaged
    or have another shape, or if torch cannot use `device`.
    """

    _owed: float  # steps still to be replayed

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        seed: int,
        device: str = "cpu",
        weights: bytes | None = None,
    ) -> None:
        self._hyperparameters = hyperparameters
        self._rng = np.random.default_rng(seed)
        self._device = _usable(device)
        self._cache = StepCache(hyperparameters.history_length)
        self._start_from(weights)

    def train(
        self,
        trails: Sequence[tuple[Trail, int]],
        categories: Mapping[str, str],
        visit_gap: int,
        keep_going: Callable[[], bool],
    ) -> Report | None:
        """One round over the buffer: every trail, with the arrival clock of its partition.

        Trains in proportion to what is new, and returns None if too little is. Stops when
        `keep_going` turns false, and makes up the rest in later rounds. A round with a flaw is
        undone; after two in a row, training starts afresh.
        """
        steps = self._cache.steps(trails, visit_gap)
        if steps is None:
            return None
        fresh = np.flatnonzero(self._progress.fresh(steps))
        if not self._is_worth_a_round(steps, fresh) or not keep_going():
            return None
        passes = self._hyperparameters.passes
        self._owed = min(self._owed + passes * len(fresh), passes * len(steps.ts))
        self._progress.advance(steps)
        replay = Replay(steps, self._cache.numbers, categories)
        batches = self._adopt(replay)

        losses: list[float] = []
        size = self._batch_size(steps)
        target = self._target.frozen()  # without gradients, NumPy is the quicker
        with threadpool_limits(1, "blas"):  # more threads would only spin
            while self._owed > 0 and (not losses or keep_going()):
                losses.append(self._update(batches.draw(self._sample(steps, fresh, size), target)))
                target.refresh()
                self._owed = max(self._owed - size, 0)
            probed = self._rng.integers(len(steps.ts), size=PROBE_STEPS)
            pool = np.unique(self._rng.choice(steps.item, size=PROBE_ITEMS))
            q = batches.q_values(probed, pool, target)
        embedded = np.count_nonzero(replay.shown[pool] >= MIN_IMPRESSIONS)
        flaw = flaw_of(self._target, torch.from_numpy(q), items_differ=bool(embedded > 1))
        self._keep_or_undo(flaw)
        loss = sum(losses) / len(losses)
        return Report(loss, float(q.min()), float(q.max()), len(losses), len(steps.item), flaw)

    def export(self) -> bytes:
        """The model to publish: the target network, which averages out the last updates' noise."""
        header = replace(self._header, arrived=self._progress.arrived)
        return to_bytes(Model(header, self._target, self._counted))

    def _start_from(self, weights: bytes | None) -> None:
        h = self._hyperparameters
        network = Network(h)
        if weights is None:
            network.initialise(torch.Generator().manual_seed(int(self._rng.integers(2**63))))
            self._header = Header(h)
            no_rates, nothing = np.zeros((1, RATES)), np.zeros(1)
            self._counted = Counted(no_rates, no_rates, nothing, nothing)
        else:
            header, saved, self._counted = from_bytes(weights)
            for name in SHAPE:
                if (old := getattr(header.hyperparameters, name)) != (new := getattr(h, name)):
                    raise BadInput(f"the model has {name} = {old}, but the settings say {new}")
            network.load_state_dict(saved.state_dict())
            share = header.hyperparameters.exploration  # stands until the next round
            self._header = replace(header, hyperparameters=replace(h, exploration=share))
        self._target = copy.deepcopy(network).requires_grad_(False)  # stays on the processor
        self._online = network.to(self._device)
        self._optimiser = Optimiser(self._online)
        self._target_weights = flattened(self._target)
        self._progress = Progress(self._header.arrived)
        self._owed = 0.0
        self._last_sane = weights

    def _keep_or_undo(self, flaw: str | None) -> None:
        if flaw is None:
            self._last_sane = self.export()
        else:
            self._start_from(self._last_sane)
            self._last_sane = None

    def _is_worth_a_round(self, steps: Steps, fresh: Ints) -> bool:
        clicks = np.count_nonzero(steps.feedback != SKIP)
        enough = max(LEAST_NEWS, LEAST_NEWS_SHARE * len(steps.item))
        return bool(clicks and (self._owed > 0 or steps.size[fresh].sum() >= enough))

    def _adopt(self, replay: Replay) -> Batches:
        """Take over the buffer's items and counts, and give the much shown their embeddings."""
        h, header, rates = self._hyperparameters, self._header, replay.rates
        header.hyperparameters = replace(h, exploration=_share_to_explore(replay, h.exploration))
        header.items, header.categories = replay.item_names, replay.category_names
        click_doubt = np.append(rates.new_click_doubt, rates.click_doubt[1:])
        self._counted = Counted(rates.of_item, rates.of_category, click_doubt, replay.shown * 1.0)

        by_category = np.bincount(replay.category_of, weights=replay.shown)
        items = assign_rows(header.item_rows, h.embedded_items, header.items, replay.shown[1:])
        categories = assign_rows(
            header.category_rows, h.embedded_categories, header.categories, by_category[1:]
        )
        item_rows = rows_by_number(header.item_rows, header.items)
        category_rows = rows_by_number(header.category_rows, header.categories)
        traits = replay.traits(self._rng) if h.use_traits else None
        for network in (self._online, self._target):
            if traits:
                network.traits.fill(traits, item_rows, category_rows, replay.category_of)
            embeddings = network.items.weight.data
            embeddings[items] = 0
            embeddings.masked_fill_(embeddings.abs() < FADED, 0)
            network.categories.weight.data[categories] = 0
            network.expect_lists_of(float(replay.steps.size.mean()))
            if not header.updates:
                network.expect_rates(torch.from_numpy(rates.overall))
        return Batches(replay, item_rows, category_rows, self._rng, self._device)

    def _batch_size(self, steps: Steps) -> int:
        """In lists. Those of many items teach more each, though not in proportion."""
        size = max(SMALLEST_BATCH, len(steps.item) / UPDATES_PER_PASS)
        size = min(size, self._hyperparameters.batch_size)
        # Adam takes a full step on any batch, and one with hardly a click points nowhere.
        with_clicks = LEAST_CLICKS / float(np.mean(steps.feedback != SKIP))
        size = min(max(size, with_clicks), MOST_GROWTH * size)
        return math.ceil(size / math.sqrt(steps.size.mean()))

    def _sample(self, steps: Steps, fresh: Ints, size: int) -> Ints:
        recent = self._rng.choice(fresh, size=round(size * FRESH_SHARE) if len(fresh) else 0)
        return np.append(recent, self._rng.integers(len(steps.ts), size=size - len(recent)))

    def _update(self, batch: Batch) -> float:
        loss = loss_of(self._online, batch)
        self._optimiser.descend(loss)

        # A young target network follows closely, so as not to cling to its random start.
        self._header.updates += 1
        rate = max(self._hyperparameters.target_rate, 5 / (4 + self._header.updates))
        self._target_weights.lerp_(self._optimiser.weights.cpu(), rate)
        return loss.item()


def _share_to_explore(replay: Replay, settled: float) -> float:
    """Falls from all answers to `settled` as clicks come in; 0 stays 0.

    A model shows its few favourites until the next round. If it picked them on a handful of
    clicks, better items would wait long for their turn.
    """
    clicks = int(np.count_nonzero(replay.steps.feedback != SKIP))
    enough = min(ENOUGH_CLICKS_EACH * len(replay.item_names), ENOUGH_CLICKS)
    return math.pow(settled, min(clicks / enough, 1))


def _usable(device: str) -> torch.device:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"torch cannot train on device {device!r}: {cause}") from error
    return torch.device(device)
