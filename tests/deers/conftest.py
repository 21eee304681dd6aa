from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import pytest
import torch

from clickloop.clock import MINUTE, SECOND
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.learner import Learner, Report
from clickloop.models.history import Feedback, History, Showing
from clickloop.models.trail import Trail

VISIT_GAP = 30 * MINUTE


class Log(NamedTuple):
    """Random choice among 24 items. A user clicks mostly in one of three categories."""

    trails: list[Trail]
    categories: dict[str, str]

    def teach(self, learner: Learner, users: int | None = None) -> Report | None:
        trails = [(trail, trail.arrived + VISIT_GAP) for trail in self.trails[:users]]
        return learner.train(trails, self.categories, VISIT_GAP, lambda: True)


@pytest.fixture(scope="session", autouse=True)
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def log() -> Log:
    random = Random(0)
    categories = {f"{kind}{n}": kind for kind in ("book", "film", "game") for n in range(8)}
    trails = []
    for user in range(200):
        liked = random.choice(["book", "film", "game"])
        showings = []
        for step in range(1, random.randint(8, 16)):
            item, ts = random.choice(list(categories)), step * SECOND
            clicked = random.random() < (0.7 if categories[item] == liked else 0.05)
            feedback = {0: Feedback(ts + 1)} if clicked else {}
            showings.append(Showing(user * 100 + step, ts, "feed", [item], feedback, arrived=user))
        trails.append(Trail(History(), showings, arrived=user))
    return Log(trails, categories)


@pytest.fixture(scope="session")
def weights(log: Log) -> bytes:
    learner = Learner(Hyperparameters(exploration=0.5, recall_size=32), seed=0)
    log.teach(learner)
    return learner.export()
