"""The replay buffer as arrays, and what in it the learner has not yet met."""

from collections.abc import Mapping, Sequence

import numpy as np

from clickloop.models.deers.arrays import Flags, Ints
from clickloop.models.deers.rates import CLICKS, count_rates, trials_and_successes
from clickloop.models.deers.steps import (
    ENDS,
    GOES_ON,
    SKIP,
    Numbering,
    Steps,
    competitors,
    steps_of,
)
from clickloop.models.deers.traits import Traits, factorise
from clickloop.models.trail import Trail

NO_CATEGORY = 0
SPARE_NUMBERS = 10_000


class StepCache:
    """Derives a trail's steps once, for as long as the trail is the same object."""

    def __init__(self, history_length: int) -> None:
        self.numbers = Numbering()
        self._history_length = history_length
        self._visit_gap = 0
        self._renumber_at = 0
        self._derived: dict[int, tuple[Trail, Steps]] = {}  # holding the trail keeps its id unique

    def steps(self, trails: Sequence[tuple[Trail, int]], visit_gap: int) -> Steps | None:
        """The steps of all trails, each given with its arrival clock; None if there are none."""
        # Starting over now and then forgets the items that have left the buffer.
        afresh = visit_gap != self._visit_gap or len(self.numbers) > self._renumber_at
        if afresh:
            self.numbers, self._derived, self._visit_gap = Numbering(), {}, visit_gap
        known, self._derived = self._derived, {}
        parts, has_ended = [], []
        for trail, clock in trails:
            _, part = self._derived[id(trail)] = known.get(id(trail)) or (
                trail,
                steps_of(trail, visit_gap, self._history_length, self.numbers),
            )
            if len(part.ts):
                parts.append(part)
                has_ended.append(clock - trail.arrived >= visit_gap)
        if afresh:
            self._renumber_at = 2 * len(self.numbers) + SPARE_NUMBERS
        if not parts:
            return None
        steps = Steps(*map(np.concatenate, zip(*parts, strict=True)))
        last_steps = np.cumsum([len(part.ts) for part in parts]) - 1
        steps.sequel[last_steps[has_ended]] = ENDS
        return steps


class Progress:
    """Tells new and amended steps from those that have been trained on."""

    def __init__(self, arrived: int | None = None) -> None:
        self.arrived = arrived  # the latest arrival trained on: all that outlasts a restart
        self._met: Ints | None = None

    def fresh(self, steps: Steps) -> Flags:
        if self._met is None:
            if self.arrived is None:
                return np.ones(len(steps.ts), dtype=bool)
            return steps.arrived > self.arrived
        return ~np.isin(self._marks(steps), self._met)

    def advance(self, steps: Steps) -> None:
        self._met = self._marks(steps)
        self.arrived = int(steps.arrived.max())

    @staticmethod
    def _marks(steps: Steps) -> Ints:
        # Learning how a visit ended is news too.
        return np.asarray(steps.fingerprint ^ (steps.sequel == ENDS))


class Replay:
    """One round's view of the buffer: the steps, with all that depends on the catalogue."""

    def __init__(self, steps: Steps, numbers: Numbering, categories: Mapping[str, str]) -> None:
        self.steps = steps
        self.item_names = list(numbers)  # item number n is at n - 1, and so for categories
        category_numbers = Numbering()
        self.category_of = np.array(
            [NO_CATEGORY]
            + [
                category_numbers[categories[item]] if item in categories else NO_CATEGORY
                for item in numbers
            ]
        )
        self.category_names = list(category_numbers)
        self.shown = np.bincount(steps.item, minlength=len(self.category_of))
        self.first = np.cumsum(steps.size) - steps.size  # [S] each step's first impression
        self.user = np.cumsum(steps.is_first) - 1  # [S]

        is_last = steps.sequel != GOES_ON
        visit = np.repeat(np.cumsum(is_last) - is_last, steps.size)
        ts = np.repeat(steps.ts, steps.size)
        category = self.category_of[steps.item]
        self.competitor = competitors(visit, category, steps.feedback, ts, steps.item)
        # Lists of one time still take turns, or a log dated by the day would count nothing in it.
        turn = np.repeat(np.argsort(np.argsort(steps.ts, kind="stable")), steps.size)
        self.rates = count_rates(steps.item, self.category_of, turn, *trials_and_successes(steps))

    def traits(self, rng: np.random.Generator) -> Traits:
        steps, log_odds = self.steps, (self.rates.overall + self.rates.of_item)[:, CLICKS]
        user, clicked = np.repeat(self.user, steps.size), steps.feedback != SKIP
        return factorise(user, steps.item, clicked, log_odds, self.category_of, rng)

    def impressions_of(self, steps: Ints) -> tuple[Ints, Ints]:
        """The impressions of these steps, and for each the index into `steps` of its own."""
        sizes = self.steps.size[steps]
        owner = np.repeat(np.arange(len(steps)), sizes)
        offsets = self.first[steps] - (np.cumsum(sizes) - sizes)
        return np.arange(len(owner)) + offsets[owner], owner
