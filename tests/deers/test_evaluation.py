"""The offline test: its split, its measures and its command."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pytest
from typer import Typer
from typer.testing import CliRunner

from clickloop.cli.evaluate import evaluate
from clickloop.errors import BadInput
from clickloop.models.evaluation.scoring import average_precision, ndcg, quality_of
from clickloop.models.evaluation.split import Case, split_by_time
from clickloop.models.history import Feedback, Showing

if TYPE_CHECKING:
    from tests.deers.conftest import Log


def evaluated(file: Path, *options: str) -> Any:
    app = Typer()
    app.command()(evaluate)
    result = CliRunner().invoke(app, [str(file), "--json", *options], catch_exceptions=False)
    return json.loads(result.stdout)


def test_the_measures_on_a_worked_example() -> None:
    hits = np.array([False, True, False, True])
    assert average_precision(hits) == (1 / 2 + 2 / 4) / 2
    ideal = 1 + 1 / math.log2(3)
    assert ndcg(hits) == pytest.approx((1 / math.log2(3) + 1 / math.log2(5)) / ideal)
    assert ndcg(np.arange(50) == 40) == 0


def test_ties_gain_nothing_from_the_shown_order() -> None:
    cases = [Case([], [], ["top", "bottom"], np.array([True, False]))] * 1_000
    assert quality_of(cases, [[0, 0]] * 1_000, seed=0).map == pytest.approx(0.75, abs=0.03)


def test_neither_training_nor_a_case_knows_what_came_later() -> None:
    def shown(ts: int, items: str, clicked_at: int | None = None) -> Showing:
        feedback = {} if clicked_at is None else {0: Feedback(clicked_at)}
        return Showing(ts, ts, "feed", list(items), feedback)

    filler = [shown(ts, "z") for ts in range(8)]
    user = [shown(10, "ab", 11), shown(20, "cd", 35), shown(30, "ef", 31)]
    user += [shown(500, "g"), shown(510, "h", 511), shown(900, "i", 901)]
    split = split_by_time([[shown(9, "y")], filler, [shown(9, "x")], user], 100, 3)
    assert split.cutoff == 20
    assert [showing.items for showing in split.training[-1].showings] == [["a", "b"]]
    assert [(c.clicked, c.skipped, c.items, c.relevant.tolist()) for c in split.cases] == [
        (["a"], ["b"], ["c", "d"], [True, False]),
        (["a"], ["b", "d", "c"], ["e", "f"], [True, False]),
        (["a", "c", "e"], ["b", "d", "f"], ["g", "h"], [False, True]),
    ]
    later = split_by_time([filler[:5], user], 100, 3)
    assert later.cutoff == 30
    assert [bool(showing.feedback) for showing in later.training[-1].showings] == [True, False]


def test_deers_leads_where_tastes_differ_and_impressions_come_singly(
    log: "Log", tmp_path: Path
) -> None:
    lines = []
    for user, trail in enumerate(log.trails):
        for showing in trail.showings:
            ts = 1_600_000_000 + showing.ts // 10**6 + user % 7
            ts += 10_000 * (showing.ts > trail.showings[-5].ts)  # a second visit
            event = {"user": user, "item": showing.items[0], "ts": ts}
            category = log.categories[showing.items[0]]
            lines.append({"type": "impression", "category": category, **event})
            lines += [{"type": "click", **event}] * len(showing.feedback)
    file = tmp_path / "events.jsonl"
    file.write_text("\n".join([*map(json.dumps, lines), "not json"]))
    answer = evaluated(file)
    rankers = answer["rankers"]
    assert answer["rejected"] == 1
    assert rankers["deers"]["map"] > rankers["popularity"]["map"] + 0.1
    assert rankers["item_knn"]["map"] > rankers["popularity"]["map"] + 0.05


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no impressions"), ('{"type": "impression", "user": 1, "item": 2}', "nothing to rank")],
)
def test_a_log_that_cannot_be_evaluated_says_why(tmp_path: Path, text: str, cause: str) -> None:
    (tmp_path / "log").write_text(text)
    with pytest.raises(BadInput, match=cause):
        evaluated(tmp_path / "log")


def test_on_ranklens_deers_beats_popularity_and_item_knn(datasets: Path) -> None:
    answer = evaluated(datasets / "ranklens" / "events.jsonl.gz", "--format", "metarank")
    rankers = answer["rankers"]
    assert rankers["popularity"]["map"] > rankers["random"]["map"] + 0.2
    assert rankers["deers"]["map"] > rankers["popularity"]["map"] + 0.003
    assert rankers["deers"]["map"] > rankers["item_knn"]["map"] + 0.002
