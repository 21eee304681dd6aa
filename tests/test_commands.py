"""The command line, in embedded mode."""

import gzip
import json
import socket
import subprocess
import sys

import numpy as np
import pytest

from clickloop.errors import BadInput
from clickloop.models.bandit.experiment import FEW_RUNS, run_quickest
from clickloop.models.bandit.options import BanditOptions
from clickloop.producers.api_client import ApiClient
from clickloop.settings import Settings
from tests.servers import free_port
from tests.support.events import click, impression
from tests.support.processes import Service, clickloop, environment, refusal

HEAVY = {"kafka", "matplotlib", "numpy", "polars", "redis", "rich", "torch", "uvicorn"}
LINES = [json.dumps(each) for each in (impression("a b", slot=None), click("b"))]
METARANK = [
    {"event": "item", "item": "a", "fields": [{"name": "genres", "value": ["noir", "drama"]}]},
    {"event": "item", "item": "unshown", "fields": [{"name": "genres", "value": "noir"}]},
    {"event": "user", "user": "u", "fields": []},
    {
        "event": "ranking",
        "id": "r",
        "user": "u",
        "timestamp": "1636993834000",
        "items": [{"id": "a"}, {"id": 2}],
    },
    {
        "event": "interaction",
        "type": "purchase",
        "id": "p",
        "user": "u",
        "item": "2",
        "ranking": "r",
        "timestamp": "2021-11-15T16:30:39Z",
    },
]


@pytest.mark.parametrize(
    "content",
    [
        "\n".join(LINES).encode(),
        ("\ufeff" + "\r\n\r\n".join(LINES) + "\r\n \r\n").encode(),
        gzip.compress(LINES[0].encode() + b"\n") + gzip.compress(LINES[1].encode()),
    ],
    ids=["plain", "windows", "gzip"],
)
def test_replay_publishes_a_file_however_it_was_saved(open_site, embedded, tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    done = clickloop("replay", tmp_path / "log", "--slot", "feed", **embedded)
    assert done.stdout.startswith("2 events accepted, 0 ignored, 0 rejected")
    site = open_site(**embedded)
    site.settle()
    assert site.counts("feed") == {"a": (0, 1), "b": (1, 0)}


def test_replay_reports_bad_lines_and_goes_on(embedded, tmp_path):
    lines = [LINES[0].encode(), b"\xff", b"x" * 5_000_000, b'{"type": "click"}', LINES[1].encode()]
    (tmp_path / "log").write_bytes(b"\n".join(lines))
    report = clickloop("replay", tmp_path / "log", **embedded).stdout
    assert report.startswith("2 events accepted, 0 ignored, 3 rejected")
    assert "1 from line 3: the line is longer" in report
    assert "1 from line 4: the record has no `user`" in report


def test_replay_of_metarank_through_the_api_and_the_status_that_follows(embedded, tmp_path):
    (tmp_path / "log").write_text("\n".join(map(json.dumps, METARANK)))
    (tmp_path / "c.toml").write_text("[slots.misspelt]")
    settings = embedded | {"config": tmp_path / "c.toml"}
    with Service(tmp_path, "up", **settings) as up:
        flags = "--format", "metarank", "--slot", "[red]films", "--url", up.url
        assert (
            "2 events accepted, 1 ignored" in clickloop("replay", tmp_path / "log", *flags).stdout
        )
        up.settle()
        items = up.get("/v1/slots/[red]films")["items"]
    described = [(each["item"], each["category"], each["successes"]) for each in items]
    assert described == [("2", None, 1), ("a", "noir", 0)]

    status = clickloop("status", **settings).stdout
    assert "[red]films (bandit): 1 successes in 2 impressions" in status
    assert "(50.0%)\n  2: 1 successes in 1 impressions (100.0%)\n  a: 0 successes in 1" in status
    assert "configured, but without traffic" in status
    assert "has traffic but no settings" in status


def test_wrong_input_gets_one_line_that_names_the_cause(embedded, tmp_path):
    (tmp_path / "other").write_text(json.dumps(METARANK[0]))
    (tmp_path / "log").write_text(LINES[0])
    (tmp_path / "cut.gz").write_bytes(gzip.compress("\n".join(LINES).encode())[:-12])
    (tmp_path / "c.toml").write_text("colour = 1")
    nobody = f"127.0.0.1:{free_port()}"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        causes = {
            ("replay", tmp_path / "none"): "no file",
            ("replay", tmp_path): "directory",
            ("replay", tmp_path / "other"): "--format",
            ("replay", tmp_path / "other", "--format", "xml"): "native, metarank",
            ("replay", tmp_path / "cut.gz"): "cannot read",
            ("evaluate", tmp_path / "log"): "nothing to rank",
            ("up", "--config", tmp_path / "c.toml"): "colour",
            ("up", "--port", taken.getsockname()[1]): "cannot listen",
            ("up", "--prot"): "--prot",
            ("run", "chef"): "chef",
            ("simulate", "ads", "--url", f"http://{nobody}"): "no API answers",
            ("status", "--data", tmp_path / "none"): "no data",
            ("reset", "misspelt"): "no slot",
        }
        for arguments, cause in causes.items():
            assert cause in refusal(*arguments, **embedded)
    assert "Redis is unavailable" in refusal("status", kafka=nobody, redis=f"redis://{nobody}")


def test_the_client_outlasts_a_restart_and_hears_why_a_large_body_is_refused(embedded, tmp_path):
    with Service(tmp_path, "run", "api", **embedded) as api:
        client = ApiClient(api.url.removeprefix("http://"), Settings())
        assert [each.user for each in client.recommend("top", ["a", "b"])] == ["a", "b"]
        api.terminate()
        api.start(CLICKLOOP_CLIENT_TOKEN="secret").wait_ready()
        with pytest.raises(BadInput, match="answered 401"):
            client.publish([("u", b" " * 15_000_000)])


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "127.0.0.1:port", "http://[", "a b"])
def test_an_address_that_is_none_is_refused(url):
    with pytest.raises(BadInput, match="--url takes"):
        ApiClient(url, Settings())


def test_few_runs_of_an_experiment_find_the_best_ad():
    rng = np.random.default_rng(0)
    runs = run_quickest([0.0, 1.0, 0.0, 0.0], 2_000, FEW_RUNS, BanditOptions(), rng)
    assert runs.selections.sum(axis=1).tolist() == [2_000] * FEW_RUNS
    assert (
        runs.successes.tolist() == runs.selections[:, 1].tolist() == (2_000 - runs.regret).tolist()
    )
    assert runs.relative_return == pytest.approx(3, abs=0.2)


def test_help_and_status_import_nothing_heavy_that_they_do_not_need(open_site, backends):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "clickloop", *arguments]
        done = subprocess.run(
            command, env=environment(**backends), capture_output=True, text=True, check=True
        )
        return HEAVY & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    open_site(**backends).play(impression("a"))
    assert imported("--help") == set()
    assert imported("status") == HEAVY & backends.keys()
