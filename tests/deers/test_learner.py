"""When the learner trains, rests, refuses and recovers."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pytest
import safetensors.numpy
import torch
from msgspec.structs import replace
from threadpoolctl import ThreadpoolController

from clickloop.errors import BadInput
from clickloop.models.deers import model
from clickloop.models.deers.hyperparameters import Hyperparameters
from clickloop.models.deers.learner import Learner
from clickloop.models.deers.ranker import Ranker
from clickloop.models.deers.rows import assign_rows
from clickloop.models.history import Feedback, History, Showing
from clickloop.models.trail import Trail

if TYPE_CHECKING:
    from tests.deers.conftest import Log

QUICK = Hyperparameters(passes=1)


def test_it_rests_until_there_is_news_and_then_trains_in_proportion(log: "Log") -> None:
    learner = Learner(QUICK, seed=0)
    assert log.teach(learner, users=0) is None
    first = log.teach(learner, users=100)
    assert log.teach(learner, users=100) is None
    assert log.teach(learner, users=101) is None
    second = log.teach(learner, users=110)
    assert first is not None
    assert second is not None
    assert 0 < second.updates < first.updates / 5
    assert second.transitions == sum(len(trail.showings) for trail in log.trails[:110])


def test_a_round_that_owes_less_than_a_batch_still_updates(log: "Log") -> None:
    learner = Learner(Hyperparameters(passes=0.01), seed=0)
    reports = [log.teach(learner, users) for users in (20, 30)]
    assert [report and report.updates for report in reports] == [1, 1]


def test_late_clicks_are_news_but_equal_copies_are_not(log: "Log") -> None:
    learner = Learner(QUICK, seed=0)
    log.teach(learner, users=20)
    copies = [replace(trail) for trail in log.trails[:20]]
    assert log._replace(trails=copies).teach(learner) is None
    amended = [
        replace(trail, showings=[replace(s, feedback={0: Feedback(s.ts)}) for s in trail.showings])
        for trail in copies[:10]
    ]
    assert log._replace(trails=amended + copies[10:]).teach(learner) is not None


def test_after_a_restart_it_holds_the_same_model_and_rests(log: "Log") -> None:
    learner = Learner(QUICK, seed=0)
    log.teach(learner, users=50)
    restarted = Learner(QUICK, seed=1, weights=learner.export())
    assert log.teach(restarted, users=50) is None
    assert restarted.export() == learner.export()
    assert log.teach(restarted, users=60) is not None


def test_the_same_seed_gives_the_same_model(log: "Log") -> None:
    learners = [Learner(QUICK, seed) for seed in (3, 3, 4)]
    for learner in learners:
        log.teach(learner, users=20)
    assert learners[0].export() == learners[1].export() != learners[2].export()


@pytest.mark.parametrize(
    ("setting", "items", "clicks", "share"),
    [
        (0.04, 8, 10, 0.2),
        (0.04, 8, 20, 0.04),
        (0.04, 300, 125, 0.2),
        (0.04, 300, 290, 0.04),
        (0, 8, 1, 0),
    ],
)
def test_a_model_explores_more_while_clicks_are_few(
    setting: float, items: int, clicks: int, share: float
) -> None:
    showings = [
        Showing(n, n, "feed", [str(n % items)], {0: Feedback(n)} if n < clicks else {})
        for n in range(300)
    ]
    learner = Learner(Hyperparameters(exploration=setting, passes=0.01), seed=0)
    learner.train([(Trail(History(), showings, 0), 0)], {}, 100, lambda: True)
    published = model.from_bytes(learner.export()).header.hyperparameters
    assert published.exploration == pytest.approx(share)


def test_a_round_that_is_stopped_is_made_up_later(log: "Log") -> None:
    trails = [(trail, 0) for trail in log.trails[:50]]
    whole = Learner(QUICK, seed=0).train(trails, {}, 10**9, lambda: True)
    learner, answers = Learner(QUICK, seed=0), iter([True, True, True, False])
    stopped = learner.train(trails, {}, 10**9, lambda: next(answers))
    rest = learner.train(trails, {}, 10**9, lambda: True)
    assert whole is not None
    assert stopped is not None
    assert rest is not None
    assert (stopped.updates, rest.updates) == (3, whole.updates - 3)


def test_updates_keep_numpy_to_one_thread(log: "Log") -> None:
    blas, threads = ThreadpoolController().select(user_api="blas"), []

    def keep_going() -> bool:
        threads.append(min(library["num_threads"] for library in blas.info()))
        return True

    with blas.limit(limits=2):
        Learner(QUICK, seed=0).train([(trail, 0) for trail in log.trails[:9]], {}, 1, keep_going)
    assert threads[-1] == 1


def test_a_flawed_round_is_undone_and_the_next_is_sane(
    log: "Log", monkeypatch: pytest.MonkeyPatch
) -> None:
    learner = Learner(QUICK, seed=0)
    log.teach(learner, users=20)
    sane = learner.export()
    with monkeypatch.context() as patch:
        patch.setattr(
            "clickloop.models.deers.learner.loss_of",
            lambda network, batch: network.head.weight.sum() * torch.nan,
        )
        flawed = log.teach(learner, users=40)
    assert flawed is not None
    assert "not finite" in str(flawed.flaw)
    assert learner.export() == sane
    again = log.teach(learner, users=40)
    assert again is not None
    assert again.flaw is None


@pytest.mark.parametrize("network", ["factored", "plain"])
def test_q_is_the_discounted_return(network: Any) -> None:
    """Every visit: a click on a, then an order of b, then the end."""
    first = Showing(1, 10, "feed", ["a"], {0: Feedback(11)})
    second = Showing(2, 20, "feed", ["b"], {0: Feedback(21, 22)})
    trails = [(Trail(History(), [first, second], 0), 1_000) for _ in range(100)]
    settings = Hyperparameters(network=network, discount=0.5, passes=30, item_dropout=0)
    learner = Learner(replace(settings, learning_rate=0.02, target_rate=0.1), seed=0)
    learner.train(trails, {}, 100, lambda: True)
    q = Ranker(learner.export()).q_values([([], []), (["a"], [])], [["a"], ["b"]], {})
    assert np.concatenate(q) == pytest.approx([1 + 0.5 * 5, 5], abs=0.3)


@pytest.mark.parametrize(
    "switch",
    [
        {"use_skips": False},
        {"use_gru": False},
        {"use_traits": False},
        {"separate_layers": False},
        {"pairwise": "squared"},
        {"pairwise_weight": 0.0},
        {"discount": 0.0},
    ],
)
def test_each_switch_changes_the_model(log: "Log", switch: dict[str, Any]) -> None:
    def q_after_training(hyperparameters: Hyperparameters) -> list[float]:
        learner = Learner(hyperparameters, seed=0)
        log.teach(learner, users=15)
        history = (["book1", "film1"], ["game1"])
        return list(Ranker(learner.export()).q_values([history], [["book2"]], log.categories)[0])

    assert q_after_training(replace(QUICK, **switch)) != q_after_training(QUICK)


def test_damaged_weights_are_refused(weights: bytes) -> None:
    flipped = bytearray(weights)
    flipped[len(weights) // 2] ^= 1
    foreign = safetensors.numpy.save({"other": np.zeros(3)})
    for damaged in (b"", b"not a model", weights[:-1], bytes(flipped), foreign):
        with pytest.raises(BadInput, match="damaged"):
            Ranker(damaged)
        with pytest.raises(BadInput, match="damaged"):
            Learner(QUICK, seed=0, weights=damaged)


def test_weights_that_are_not_finite_are_refused(weights: bytes) -> None:
    loaded = model.from_bytes(weights)
    loaded.network.head.weight.data[0, 0] = torch.inf
    with pytest.raises(BadInput, match="not finite"):
        Ranker(model.to_bytes(loaded))


def test_a_newer_format_is_refused(weights: bytes, monkeypatch: pytest.MonkeyPatch) -> None:
    loaded = model.from_bytes(weights)
    with monkeypatch.context() as patch:
        patch.setattr(model, "FORMAT", model.FORMAT + 1)
        newer = model.to_bytes(loaded)
    with pytest.raises(BadInput, match="format"):
        Ranker(newer)


def test_another_shape_is_refused_by_name(weights: bytes) -> None:
    with pytest.raises(BadInput, match="history_length = 10"):
        Learner(Hyperparameters(history_length=5), seed=0, weights=weights)


def test_an_unusable_device_is_named() -> None:
    with pytest.raises(BadInput, match="abacus"):
        Learner(QUICK, seed=0, device="abacus")


def test_a_full_embedding_table_gives_way_to_items_that_are_shown_more() -> None:
    rows = {"old": 1, "kept": 2}
    reused = assign_rows(
        rows, 3, ["old", "kept", "new", "newer", "rare"], np.array([6, 9, 8, 7, 1])
    )
    assert rows == {"kept": 2, "new": 3, "newer": 1}
    assert reused == [1]
