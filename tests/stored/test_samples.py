"""What any released format stored still opens whole."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from clickloop.api.views import Views
from clickloop.health import Health
from clickloop.settings import load_settings
from clickloop.state.layout import FORMAT
from tests.servers import RedisServer
from tests.stored.sample import SETTINGS
from tests.support.events import START
from tests.support.oracle import expect
from tests.support.site import Reader
from tests.support.traffic import RULES

SHORT = {"side": {"window": 1_000, "order_window": 1_000}}


@pytest.fixture(params=range(1, FORMAT + 1))
def sample(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "sample.json").read_text())


def assert_whole(reader, events):
    expected, erased = expect(events, RULES | SHORT), events[0]["user"]
    for slot in "feed", "side":
        expected.histories[slot, erased] = {"clicked": [], "skipped": []}
    reader.assert_matches(expected)
    shown = sum(
        len(each) for (s, u), each in expected.impressions.items() if s == "feed" and u != erased
    )
    assert (
        sum(len(s.items) for trail in reader.trails() for s in trail.showings if s.shown) == shown
    )

    view = Views(reader.deployment, Health())["feed"]
    assert (view.model.published.version, reader.status().slots["feed"].pinned) == (1, 1)
    assert (view.retired[view.index["item-0"]], view.categories["item-0"]) == (True, "hats")


def test_the_embedded_files_open_and_go_on_counting(sample, tmp_path, open_site):
    site = open_site(**SETTINGS, data=str(tmp_path / "embedded"))
    assert_whole(site, sample["events"])
    successes, failures = site.counts("feed")["item-1"]
    site.play({"type": "impression", "user": "new", "item": "item-1", "slot": "feed", "ts": START})
    assert site.counts("feed")["item-1"] == (successes, failures + 1)


def test_the_redis_snapshot_and_the_control_records_open(sample, tmp_path, kafka):
    with RedisServer(tmp_path / "redis") as redis:
        settings = load_settings(None, {}, **SETTINGS, kafka=kafka, redis=redis.url)
        with closing(Reader(settings)) as reader:
            deployment = reader.deployment
            # The first, the founding, has just been made again; the others keep their offsets.
            letters = [(0, key.encode(), value.encode()) for key, value in sample["control"][1:]]
            deployment.log.append(deployment.topics.control, letters)
            assert_whole(reader, sample["events"])
