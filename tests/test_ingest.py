"""A company's own topic, read by the ingest role on real Kafka and Redis."""

import json
import signal
import time
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from clickloop.backends.log import Batch, Record, Topic
from clickloop.workers.ingest import Ingest
from tests.faults.rig import SABOTEUR
from tests.support.processes import Service, clickloop, refusal
from tests.support.site import eventually, unique_name


def track(event, user, **properties):
    """Without an id or a time, so that only its place in the topic tells it from a repeat."""
    return {"type": "track", "event": event, "anonymousId": user, "properties": properties}


def viewed(user):
    return track("Promotion Viewed", user, promotion_id="sale")


def clicked(user):
    return track("Promotion Clicked", user, promotion_id="sale")


@pytest.fixture
def source(kafka):
    """Writes to a topic with Kafka's default settings, without keys."""
    topic = unique_name()
    with (
        closing(KafkaAdminClient(bootstrap_servers=kafka)) as admin,
        closing(KafkaProducer(bootstrap_servers=kafka)) as producer,
    ):
        admin.create_topics({topic: {"num_partitions": 2}}, wait_for_metadata=True)

        def write(*records):
            values = [
                each if isinstance(each, bytes) else json.dumps(each).encode() for each in records
            ]
            for future in [producer.send(topic, v, partition=n % 2) for n, v in enumerate(values)]:
                future.get(30)

        write.topic = topic
        yield write


@pytest.fixture
def ingest(source, servers, tmp_path):
    flags = (
        "--topic",
        source.topic,
        "--format",
        "segment",
        "--slot",
        "feed",
        "--repeat-seconds",
        "0",
    )
    settings = servers | {"session_timeout": "2s"}
    with closing(Service(tmp_path, "run", *flags, "ingest", command=SABOTEUR, **settings)) as role:
        yield role


def settle(site):
    site.work_until(lambda: len(site.status().workers) == 3 and site.status().lag == 0)


def test_a_column_that_none_of_the_first_events_has_is_logged_once(open_site, embedded, caplog):
    mapping = {"columns": {"slot": "placement", "item": "promotion_id"}}
    deployment = open_site(workers=(), mapping=mapping, **embedded).deployment
    deployment.log.create([Topic("tracks", 1, None)])
    partition = Ingest(deployment, "tracks", "segment").load(0, "id", 0)
    for start in 0, 600, 1_200:
        value = json.dumps(viewed("u")).encode()
        records = [Record(offset, 0, None, value) for offset in range(start, start + 600)]
        partition.consume(Batch(start, start + 600, records))
    assert caplog.messages == ["no event so far has 'placement', the column for `slot`"]


def test_nothing_is_lost_or_doubled_across_crashes(open_site, servers, source, ingest):
    site = open_site(**servers)
    for step in "forwarded", "committed":
        source(*(viewed(f"u{n}") for n in range(50)), {"type": "page", "anonymousId": "u"})
        ingest.start(FAULT=f"kill:{step}")
        assert ingest.process.wait(60) == -signal.SIGKILL
    source(*(clicked(f"u{n}") for n in range(20)))
    ingest.start()
    settle(site)
    assert site.counts("feed") == {"sale": (20, 80)}
    events = site.status().events
    assert (events["counted"], events["duplicate"], events["ignored"]) == (120, 0, 2)
    assert sum(site.deployment.log.ends(source.topic, 2)) == 122


def test_an_outage_longer_than_the_window_makes_no_click_late(open_site, servers, source, ingest):
    site = open_site(**servers, lateness="4s", slots={"feed": {"policy": "deers", "window": "4s"}})
    ingest.start().wait_ready()
    source(viewed("u"))
    site.work_until(lambda: site.counts("feed"))
    ingest.kill()
    source(clicked("u"))
    outage_ends = time.monotonic() + 9
    site.work_until(lambda: time.monotonic() > outage_ends)
    ingest.start()
    settle(site)
    assert site.counts("feed") == {"sale": (1, 0)}

    ingest.terminate()
    clickloop("forget-source", source.topic, **servers)
    assert [*site.status().workers] == ["bandit", "deers"]


def test_rejects_are_listed_and_count_once_after_the_mapping_is_mended(
    open_site, servers, source, ingest
):
    site = open_site(**servers)
    source(b"not json", *(viewed(None) | {"deviceId": f"d{n}"} for n in range(3)))
    ingest.start()
    settle(site)
    listed = clickloop("rejects", **servers).stdout
    assert listed.startswith("3: ")
    assert source.topic in listed
    assert "4 rejected records, of which --resend can read 0" in listed

    mended = "rejects", "--resend", "--user", "deviceId", "--slot", "feed"
    assert "Sent 3 records again; 1 are still" in clickloop(*mended, **servers).stdout
    clickloop(*mended, **servers)
    settle(site)
    assert site.counts("feed") == {"sale": (0, 3)}
    assert "1 rejected records" in clickloop("rejects", **servers).stdout


def test_a_topic_that_is_not_there_is_named(servers, tmp_path):
    assert "--topic" in refusal("run", "ingest", **servers)
    assert "whole files" in refusal("run", "ingest", "--topic", "t", "--format", "csv", **servers)
    with closing(Service(tmp_path, "run", "--topic", "misspelt", "ingest", **servers)) as role:
        role.start()
        eventually(lambda: "the topic misspelt does not exist" in role.log)
        assert role.probe("/readyz") == 503
