"""Answers requests from a published model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from clickloop.models.choice import Choice
from clickloop.models.deers.arrays import Floats, Ints
from clickloop.models.deers.exploration import draw, inclusion_chances, novelty
from clickloop.models.deers.model import from_bytes
from clickloop.models.deers.network import Candidates, Items, States
from clickloop.models.deers.rates import CLICKS
from clickloop.models.deers.recall import Recall

Histories = Sequence[tuple[Sequence[str], Sequence[str]]]  # clicked and skipped, oldest first
_PADDING = (0, 0, 0, 0)


class Shelf(NamedTuple):
    """A slot's items, with all the work done that does not depend on the user."""

    categories: Mapping[str, str]
    candidates: Candidates  # [1, n]
    novelty: Floats  # [n]
    recall: Recall | None  # for more items than one request scores


class Ranker:
    """Never changes once built, so threads may share it.

    Raises BadInput if `weights` are damaged, not finite or in a newer format.
    """

    def __init__(self, weights: bytes) -> None:
        self._header, network, self._counted = from_bytes(weights)
        self._network = network.requires_grad_(False)
        self._hyperparameters = self._header.hyperparameters
        self._item_numbers = _numbered(self._header.items)
        self._category_numbers = _numbered(self._header.categories)

    @torch.inference_mode()
    def prepare(self, items: Sequence[str], categories: Mapping[str, str]) -> Shelf:
        """Takes time in proportion to `items`. `categories` is kept, to place history items too."""
        described = self._items([self._describe(item, categories) for item in items], (1, -1))
        optimism = self._hyperparameters.optimism
        rates, shown = self._rates(items, categories, optimism)
        candidates = self._network.encode_candidates(described, rates)
        recall = None
        if len(items) > self._hyperparameters.recall_size:
            q = self._network.score(self._new_user, candidates)[0].numpy()
            embedded = np.flatnonzero(described.item_row[0].numpy())
            embeddings = candidates.embedding[0].numpy()[embedded]
            recall = Recall(described.category[0].numpy(), q, embedded, embeddings)
        return Shelf(categories, candidates, novelty(shown.astype(np.float64)), recall)

    def choose(
        self,
        shelf: Shelf,
        clicked: Sequence[str],
        skipped: Sequence[str],
        allowed: NDArray[np.intp] | None,
        k: int,
        rng: np.random.Generator,
    ) -> Choice:
        """Up to `k` items of the shelf, or of its distinct indices in `allowed`."""
        return self.choose_for_many(shelf, [(clicked, skipped)], allowed, k, rng)[0]

    @torch.inference_mode()
    def choose_for_many(
        self,
        shelf: Shelf,
        histories: Histories,
        allowed: NDArray[np.intp] | None,
        k: int,
        rng: np.random.Generator,
    ) -> list[Choice]:
        """`choose` for several users, at a fraction of the cost each."""
        pool = np.arange(len(shelf.novelty)) if allowed is None else allowed
        k = min(k, len(pool))
        if k <= 0:
            return [Choice([], [], []) for _ in histories]
        states = self._states(histories, shelf.categories)
        chances = inclusion_chances(shelf.novelty[pool], k)
        chance_at_a_position = np.zeros(len(shelf.novelty))
        chance_at_a_position[pool] = chances / k
        exploration = self._hyperparameters.exploration

        choices = []
        for user, (scored, q) in enumerate(self._scored(shelf, states, allowed, k)):
            top = np.argpartition(-q, k - 1)[:k]
            top = top[np.argsort(-q[top], kind="stable")]
            best = chosen = scored[top]
            scores = q[top]
            if rng.random() < exploration:
                chosen = pool[draw(chances, k, rng)]
                scores = self._q(states.take(torch.tensor([user])), shelf, chosen)[0]
            propensities = exploration * chance_at_a_position[chosen]
            propensities += (1 - exploration) * (chosen == best)
            choices.append(Choice(chosen.tolist(), scores.tolist(), propensities.tolist()))
        return choices

    @torch.inference_mode()
    def q_values(
        self, histories: Histories, lists: Sequence[Sequence[str]], categories: Mapping[str, str]
    ) -> list[Floats]:
        """Q for each user's own list of items, without exploration or optimism."""
        items = [item for shown in lists for item in shown]
        described = self._items([self._describe(item, categories) for item in items], (-1, 1))
        rates, _ = self._rates(items, categories, optimism=0.0)
        sizes = [len(shown) for shown in lists]
        owner = torch.repeat_interleave(torch.tensor(sizes))
        states = self._states(histories, categories).take(owner)
        candidates = self._network.encode_candidates(described, rates.transpose(0, 1))
        q = self._network.score(states, candidates)[:, 0].numpy()
        return np.split(q, np.cumsum(sizes)[:-1])

    def _scored(
        self, shelf: Shelf, states: States, allowed: Ints | None, k: int
    ) -> list[tuple[Ints, Floats]]:
        """For each state, the items that it is worth scoring, and their Q."""
        pool = np.arange(len(shelf.novelty)) if allowed is None else allowed
        size = max(k, self._hyperparameters.recall_size)
        if shelf.recall is None or len(pool) <= size:
            return [(pool, q) for q in self._q(states, shelf, allowed)]
        is_allowed = np.zeros(len(shelf.novelty), dtype=bool)
        is_allowed[pool] = True
        scored = []
        for user in range(len(states.taste)):
            liked, taste = states.category[user, 0].numpy(), states.taste[user, 0].numpy()
            shortlist = shelf.recall.shortlist(size, is_allowed, liked, taste)
            q = self._q(states.take(torch.tensor([user])), shelf, shortlist)
            scored.append((shortlist, q[0]))
        return scored

    def _q(self, states: States, shelf: Shelf, index: Ints | None) -> Floats:
        candidates = shelf.candidates
        if index is not None:
            candidates = candidates.take(torch.tensor(index))
        return self._network.score(states, candidates).numpy()

    @cached_property
    def _new_user(self) -> States:
        return self._states([((), ())], {})

    def _states(self, histories: Histories, categories: Mapping[str, str]) -> States:
        length = self._hyperparameters.history_length
        described: list[tuple[int, int, int, int]] = []
        for history in histories:
            for sequence in history:
                described += [_PADDING] * (length - len(sequence))
                described += [self._describe(item, categories) for item in sequence[-length:]]
        return self._network.encode_states(self._items(described, (-1, 2, length)))

    def _describe(self, item: str, categories: Mapping[str, str]) -> tuple[int, int, int, int]:
        """The fields of `Items`. A hash serves as identity, since it is only ever compared."""
        item_row = self._header.item_rows.get(item, 0)
        category = categories.get(item)
        if category is None:
            return hash(item) or 1, 0, item_row, 0
        category_row = self._header.category_rows.get(category, 0)
        return hash(item) or 1, hash(category) or 1, item_row, category_row

    @staticmethod
    def _items(described: list[tuple[int, int, int, int]], shape: tuple[int, ...]) -> Items:
        columns = np.array(described, dtype=np.int64).reshape(-1, len(Items._fields)).T.copy()
        return Items(*(torch.from_numpy(column.reshape(shape)) for column in columns))

    def _rates(
        self, items: Sequence[str], categories: Mapping[str, str], optimism: float
    ) -> tuple[torch.Tensor, Floats]:
        """Each item's rates, or else its category's, [1, n, RATES]; and its impressions, [n]."""
        counted = self._counted
        item = np.array([self._item_numbers.get(name, 0) for name in items], dtype=np.intp)
        category = [self._category_numbers.get(categories.get(name), 0) for name in items]
        rates = np.where(item[:, None], counted.item_rates[item], counted.category_rates[category])
        rates[:, CLICKS] += optimism * counted.click_doubt[item]
        return torch.from_numpy(rates)[None], counted.shown[item]


def _numbered(names: Sequence[str]) -> dict[str | None, int]:
    return {name: number for number, name in enumerate(names, start=1)}
