"""A file counts once, however often it is replayed; and so does a record that is sent again."""

import json

import pytest

from clickloop.clock import DAY, HOUR
from clickloop.errors import BadInput, Unavailable
from clickloop.mapping import Mapping
from clickloop.producers import replay
from clickloop.producers.formats import Translator
from clickloop.producers.log_file import LogFile
from clickloop.producers.replay import LogSink, Replay
from clickloop.state.control import Recount, Reset

USERS = 100
COUNTED = {"a": (0, USERS)}


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Its events have neither id nor time, so nothing else can tell a repeat."""
    monkeypatch.setattr(replay, "BATCH_RECORDS", 30)
    shown = ({"type": "impression", "user": f"u{n}", "item": "a"} for n in range(USERS))
    (tmp_path / "log").write_text("\n".join(map(json.dumps, shown)))
    return tmp_path / "log"


def begin(site, path, sink=LogSink, again=False, slot="feed"):
    file = LogFile(path, Translator("native", Mapping(slot=slot)))
    return Replay(file, sink(site.deployment), again)


def finish(site, path, **options):
    publishing = begin(site, path, **options)
    list(publishing.run())
    site.settle()
    return publishing.accepted, publishing.skipped


def test_an_interrupted_replay_resumes(site, path):
    next(begin(site, path).run())
    site.settle()
    assert finish(site, path) == (70, 30)
    assert site.counts("feed") == COUNTED


def test_a_file_counts_once_although_the_workers_had_not_read_it_yet(site, path):
    list(begin(site, path).run())
    assert finish(site, path) == (100, 0)
    assert site.counts("feed") == COUNTED
    assert site.history("u7")["skipped"] == ["a"]


def test_a_failed_send_that_landed_only_in_part_loses_nothing(site, path):
    class Failing(LogSink):
        def publish(self, events):
            super().publish([*events][10:])
            raise Unavailable("the first ten were lost")

    with pytest.raises(Unavailable):
        list(begin(site, path, Failing).run())
    site.settle()
    finish(site, path)
    assert site.counts("feed") == COUNTED
    site.deployment.control.append([Recount("feed")])
    site.settle()
    assert site.counts("feed") == COUNTED


def test_a_year_later_the_same_file_still_counts_once(open_site, embedded, path, pass_time):
    site = open_site(**embedded)
    finish(site, path)
    pass_time(365 * DAY)
    assert finish(site, path.rename(path.with_name("renamed"))) == (0, 100)
    assert site.counts("feed") == COUNTED


def test_after_a_reset_the_file_counts_again_and_that_replay_resumes_too(site, path):
    finish(site, path)
    site.deployment.control.append([Reset("feed")])
    site.settle()
    next(begin(site, path, again=True).run())
    site.settle()
    assert finish(site, path, again=True) == (70, 30)
    assert site.counts("feed") == COUNTED


def test_another_mapping_for_the_same_file_needs_again(open_site, embedded, path):
    site = open_site(**embedded)
    finish(site, path)
    with pytest.raises(BadInput, match="--again"):
        finish(site, path, slot="other")
    assert finish(site, path, slot="other", again=True) == (100, 0)


def test_a_replay_waits_for_the_workers_rather_than_outrun_retention(
    open_site, embedded, path, pass_time, monkeypatch
):
    monkeypatch.setattr(replay, "LOOK_SECONDS", 0.001)
    site = open_site(**embedded, event_retention="1h")
    publishing = begin(site, path)
    steps = publishing.run()
    next(steps)
    pass_time(HOUR * 2 // 3)
    site.status()
    for _ in range(5):
        next(steps)
    assert publishing.is_waiting
    assert publishing.accepted < USERS
    site.settle()
    list(steps)
    site.settle()
    assert site.counts("feed") == COUNTED
