import gzip
import json
from pathlib import Path
from typing import Any

import pytest
from typer.testing import CliRunner

from clickloop.cli.main import app
from clickloop.errors import BadInput

LOG = "item,reward,propensity\na,1,0.25\na,0,0.25\nb,1,0.75\nb,0,0.75\nb,0,0.75\n"
OBD_COLUMNS = ["item=item_id", "reward=click", "propensity=propensity_score"]


def run(*arguments: object) -> str:
    return (
        CliRunner().invoke(app, ["estimate", *map(str, arguments)], catch_exceptions=False).output
    )


def estimated(*arguments: object) -> Any:
    return json.loads(run(*arguments, "--json"))


def written(tmp_path: Path, text: str) -> Path:
    path = tmp_path / "log.csv"
    path.write_text(text, newline="")
    return path


# From obp 0.4.1: `estimate_policy_value` of InverseProbabilityWeighting and of
# SelfNormalizedInverseProbabilityWeighting, given each file's click, item_id, position - 1 and
# propensity_score. `action_dist` was 1/80, or each item's frequency by position in the bts file.
@pytest.mark.parametrize(
    ("log", "target", "ips", "snips"),
    [
        ("bts", "uniform", 0.0023596395168460037, 0.002333713893161806),
        ("random", "like:{obd}/bts.csv.gz", 0.005035366932711512, 0.0052530721964214695),
    ],
)
def test_the_open_bandit_dataset_gives_the_results_of_obp(
    datasets: Path, log: str, target: str, ips: float, snips: float
) -> None:
    obd = datasets / "obd"
    columns = [f"--column={pair}" for pair in OBD_COLUMNS]
    result = estimated(obd / f"{log}.csv.gz", "--target", target.format(obd=obd), *columns)
    assert result["impressions"] == 10_000
    assert result["ips"]["value"] == pytest.approx(ips, rel=1e-9)
    assert result["snips"]["value"] == pytest.approx(snips, rel=1e-9)


@pytest.mark.parametrize(
    ("flags", "ips"),
    [([], (2 + 2 / 3) / 5), (["--items", 4], (1 + 1 / 3) / 5), (["--target", "item:a"], 4 / 5)],
)
def test_each_target_weighs_the_log_its_own_way(
    tmp_path: Path, flags: list[object], ips: float
) -> None:
    assert estimated(written(tmp_path, LOG), *flags)["ips"]["value"] == pytest.approx(ips)


def test_a_target_column_is_used_when_there_is_one(tmp_path: Path) -> None:
    path = written(tmp_path, "item,reward,propensity,new\na,2.5,0.5,1\nb,1,0.5,0\n")
    assert estimated(path, "--column", "target=new")["ips"]["value"] == pytest.approx(2.5)


def test_a_log_reads_the_same_as_a_spreadsheet_saves_it(tmp_path: Path) -> None:
    expected = estimated(written(tmp_path, LOG))
    saved = "\ufeff" + LOG.replace("item", " Item").replace(",1,", ", TRUE,") + ",,\n\n"
    path = tmp_path / "log[1].csv.gz"
    path.write_bytes(gzip.compress(saved.replace(",", ";").replace("\n", "\r\n").encode()))
    assert estimated(path) == expected
    assert estimated(written(tmp_path, LOG.replace(",", "|")), "--separator", "|") == expected


def test_a_thin_log_comes_with_a_warning(tmp_path: Path) -> None:
    assert "Do not rely" in run(written(tmp_path, LOG))
    assert "Do not rely" not in run(
        written(tmp_path, "item,reward,propensity\n" + "a,1,.5\nb,0,.5\n" * 99)
    )


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (LOG + "a,1,0\n", [], "row 7 .* propensity is '0'"),
        (LOG + "a,,0.5\n", [], "row 7 .* reward is ''"),
        (LOG + "a,-1,0.5\n", [], "0 or more"),
        (LOG.replace("reward", "click"), [], "--column reward=NAME"),
        (LOG.replace(",", "|"), [], "--separator"),
        ("item,reward,propensity\n", [], "no impressions"),
        ("", [], "cannot read"),
        (LOG, ["--target", "item:z"], "never shown"),
        (LOG, ["--target", "best"], "--target takes"),
        (LOG, ["--column", "click"], "FIELD=NAME"),
        (LOG, ["--slot", "banner"], "either"),
    ],
)
def test_wrong_input_names_its_cause(
    tmp_path: Path, text: str, flags: list[str], cause: str
) -> None:
    with pytest.raises(BadInput, match=cause):
        run(written(tmp_path, text), *flags)
