import doctest
import json
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner, Result

from bench.bandit_peers import play
from bench.bandit_stream import Stream
from clickloop.cli.experiment import experiment
from clickloop.clock import SECOND
from clickloop.errors import BadInput
from clickloop.models.bandit import learner
from clickloop.models.bandit.experiment import run_experiment
from clickloop.models.bandit.options import BanditOptions
from clickloop.models.bandit.reference import NINE_ADS

app = typer.Typer()
app.command()(experiment)


def run(*arguments: str) -> Result:
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def test_the_nine_ads_return_at_least_95_percent_with_less_regret_than_the_textbook() -> None:
    default, textbook = (
        json.loads(run("--runs", "100", "--seed", "0", "--json", *rule).output)
        for rule in ([], ["--textbook"])
    )
    assert default["relative_return"] >= 95
    assert np.argmax(default["selections"]) == 6
    assert sum(default["selections"]) == pytest.approx(10_000)
    assert textbook["regret"] == pytest.approx(97, abs=10)
    assert default["regret"] < 0.88 * textbook["regret"]


def test_among_many_ads_the_default_has_a_third_less_regret() -> None:
    rates = np.random.default_rng(0).beta(2, 48, (10, 60))
    default, textbook = (
        run_experiment(
            rates, 8_000, 10, BanditOptions(rule), np.random.default_rng(1)
        ).regret.mean()
        for rule in (False, True)
    )
    assert default < 0.65 * textbook


def test_serving_and_the_learner_do_as_well_as_the_experiment() -> None:
    rng = np.random.default_rng(0)
    expected = np.median(run_experiment(NINE_ADS, 2_000, 200, BanditOptions(), rng).regret)
    streams = [Stream(NINE_ADS, seed, SECOND) for seed in range(9)]
    for stream in streams:
        stream.serve(2_000, batch=40)
    learnt = [play(learner.Learner(9, rng), list(NINE_ADS), 2_000, seed) for seed in range(40)]
    assert np.median([stream.regret for stream in streams]) == pytest.approx(expected, rel=0.3)
    assert np.median(learnt) == pytest.approx(expected, rel=0.2)


def test_the_learner_leaves_an_item_that_collapses() -> None:
    player = learner.Learner(2, np.random.default_rng(0))
    play(player, [0.2, 0.15], 50_000, seed=0)
    assert play(player, [0.1, 0.15], 10_000, seed=1) < 0.05 * 2_500


def test_the_learner_example_runs() -> None:
    assert doctest.testmod(learner) == (0, 4)


def test_both_choices_meet_the_same_customers() -> None:
    result = json.loads(run("--rates", "0.3,0.3", "--customers", "500", "--json").output)
    assert result["relative_return"] == result["regret"] == result["extra_revenue"] == 0


def test_extra_revenue_scales_the_gain_to_the_population() -> None:
    flags = "--rates 0,1 --customers 1000 --seed 0 --price 3 --population 2000 --json"
    result = json.loads(run(*flags.split()).output)
    assert result["extra_revenue"] == pytest.approx(3 * 2_000 / 2, rel=0.1)


def test_without_any_success_the_return_is_undefined() -> None:
    assert (
        json.loads(run("--rates", "0,0", "--customers", "50", "--json").output)["relative_return"]
        is None
    )


def test_the_histogram_is_printed_and_saved(tmp_path: Path) -> None:
    plot = tmp_path / "selections.png"
    output = run(
        "--rates", "0.01,0.5", "--customers", "300", "--seed", "0", "--plot", str(plot)
    ).output
    bars = [line.count("█") for line in output.splitlines()[2:4]]
    assert bars[0] < 5 < bars[1]
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--rates 0.1,x", "numbers"),
        ("--rates 5,13", "between 0 and 1"),
        ("--rates nan", "between 0 and 1"),
        ("--runs 0", "--runs"),
        ("--customers -4", "--customers"),
        ("--price inf", "--price"),
        ("--customers 5 --plot no/such/folder.png", "cannot write"),
    ],
)
def test_wrong_input_names_its_cause(flags: str, cause: str) -> None:
    with pytest.raises(BadInput, match=cause):
        run(*flags.split())
