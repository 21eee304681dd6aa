"""Every role in a process of its own, on real Kafka and Redis."""

import gzip
import json
import subprocess
from collections import Counter, defaultdict
from contextlib import ExitStack

import pytest

from tests.servers import require
from tests.support.processes import FEED, Service, clickloop
from tests.support.site import eventually


@pytest.fixture
def settings(servers, tmp_path):
    (tmp_path / "c.toml").write_text(FEED)
    return servers | {"config": tmp_path / "c.toml"}


@pytest.fixture
def run(settings, tmp_path):
    with ExitStack() as running:

        def start(*roles):
            services = [Service(tmp_path, "run", role, **settings) for role in roles]
            for service in services:
                running.callback(service.start().close)
            return [service.wait_ready() for service in services]

        yield start


def count_ranklens(path):
    """Each click in this data names its list, and no list shows a film twice."""
    with gzip.open(path) as lines:
        records = [json.loads(line) for line in lines]
    clicks = {(each["ranking"], each["item"]) for each in records if each["event"] == "interaction"}
    lists = [each for each in records if each["event"] == "ranking"]
    tally, histories = Counter(), defaultdict(lambda: {"clicked": [], "skipped": []})
    for shown in sorted(lists, key=lambda each: int(each["timestamp"])):
        for film in reversed([each["id"] for each in shown["items"]]):
            clicked = (shown["id"], film) in clicks
            tally[film, clicked] += 1
            histories[shown["user"]]["clicked" if clicked else "skipped"].append(film)
    counts = {film: (tally[film, True], tally[film, False]) for film, _ in tally}
    return counts, {
        user: {kind: films[-10:] for kind, films in history.items()}
        for user, history in histories.items()
    }


def test_ranklens_is_counted_exactly_and_teaches_a_personal_model(run, settings, datasets):
    path = datasets / "ranklens" / "events.jsonl.gz"
    api, bandit, deers, trainer = run("api", "bandit", "deers", "trainer")
    replayed = clickloop("replay", path, "--format", "metarank", "--slot", "feed", **settings)
    assert replayed.stdout.startswith("55,925 events accepted")
    api.settle()

    counts, histories = count_ranklens(path)
    stored = api.counts("feed")
    assert stored == counts
    assert sum(map(sum, stored.values())) == 235_200
    assert sum(successes for successes, _ in stored.values()) == 46_125
    assert {user: api.get(f"/v1/slots/feed/users/{user}") for user in histories} == histories

    transitions = 'clickloop_replay_transitions{slot="feed"}'
    eventually(lambda: api.metrics().get(transitions) == 235_200, seconds=180, pause=0.5)
    trainer.terminate()
    version = api.get("/v1/status")["slots"]["feed"]["model"]

    def usual_answer(user):
        answers = [api.recommend("feed", user, k=10) for _ in range(5)]
        assert {(each["source"], each["model"]) for each in answers} == {("deers", version)}
        lists = Counter(tuple(each["item"] for each in answer["items"]) for answer in answers)
        return lists.most_common(1)[0]

    usual = [usual_answer(user) for user in [*histories][:40]]
    assert len({films for films, times in usual if times > 1}) > 20  # not by exploring alone

    counted = 'clickloop_events_total{{fate="counted",type="click",worker="{}"}}'
    assert bandit.metrics()[counted.format("bandit")] == 46_125
    assert deers.metrics()[counted.format("deers")] == 46_125
    exposition = api.http.get("/metrics").content
    subprocess.run([require("promtool"), "check", "metrics"], input=exposition, check=True)
    assert f"model {version}" in clickloop("status", **settings).stdout


def test_the_nine_ads_settle_on_the_seventh(run, settings):
    api, _ = run("api", "bandit")
    flags = "--customers", 20_000, "--rate", 1_500, "--delay", 0.05, "--seed", 1
    clickloop("simulate", "ads", "--url", api.url, *flags, **settings)
    eventually(lambda: api.get("/v1/status")["workers"]["bandit"]["lag"] == 0)

    counts = api.counts("banner")
    assert sum(map(sum, counts.values())) == 20_000
    assert sum(counts["ad-7"]) > 10_000
    chosen = Counter(api.recommend("banner")["items"][0]["item"] for _ in range(300))
    assert chosen["ad-7"] > 200
