"""A reader that keeps up with a slot, reading only what changed, knows what a new reader knows."""

from random import Random

import pytest

from clickloop.state import counts, time_counts, touches
from clickloop.state.control import Recount, Reset
from tests.servers import RedisServer
from tests.support.events import click, impression


@pytest.fixture(autouse=True)
def small_slots_are_read_in_parts(monkeypatch):
    monkeypatch.setattr(counts, "FEW_ITEMS", 0)
    monkeypatch.setattr(time_counts, "BUCKET_SECONDS", 0)


def follow(reader, checkpoints):
    reader.refresh(checkpoints, None)
    reader.refresh_buckets()
    return reader


def known(reader):
    def by_name(indices, *columns):
        rows = zip(indices, *(each.tolist() for each in columns), strict=True)
        return {reader.items[index]: row for index, *row in rows if any(row)}

    evidence, everything = reader.evidence(0), range(len(reader.items))
    totals = by_name(everything, evidence.successes, evidence.failures, reader.last_shown() + 1)
    tiers = evidence.buckets.items()
    buckets = {(tier, n): by_name(*each) for tier, own in tiers for n, each in own.items()}
    return totals, buckets, evidence.delays, evidence.newest


def assert_up_to_date(reader, site):
    fresh = follow(site.slot_counts("feed"), site.checkpoints())
    assert known(follow(reader, site.checkpoints())) == known(fresh)
    assert fresh.categories.items() <= reader.categories.items()


def visits(random, at):
    for _ in range(random.randint(1, 4)):
        user, items = f"u{random.randrange(9)}", random.sample(range(40), random.randint(1, 3))
        slot, names = random.choice(["feed", "feed", "other"]), " ".join(f"i{n}" for n in items)
        yield impression(names, at, slot, user=user, category=f"c{items[0] % 3}")
        yield click(f"i{random.randrange(40)}", at + 1, user=user)


def test_through_missed_notes_old_checkpoints_and_rebuilds(site, monkeypatch):
    monkeypatch.setattr(touches, "KEPT", 3)
    monkeypatch.setattr(touches, "MOST_ITEMS", 7)
    random, reader = Random(0), site.slot_counts("feed")
    for step in range(60):
        before = site.checkpoints()
        if step in (25, 45):
            site.deployment.control.append([Recount("feed") if step == 25 else Reset("feed")])
        site.play(*visits(random, step * 20))
        if random.random() < 0.3:
            follow(reader, before)  # the tables are ahead of these
        elif random.random() < 0.6:
            assert_up_to_date(reader, site)
    assert_up_to_date(reader, site)


def test_a_bucket_that_was_read_ahead_of_its_checkpoint_is_read_again(open_site, embedded):
    site = open_site(**embedded)
    site.play(impression("a"))
    reader = follow(site.slot_counts("feed"), site.checkpoints())
    site.play(impression("b", 1))
    behind = site.checkpoints()
    site.play(impression("c", 2))
    follow(reader, behind)
    assert_up_to_date(reader, site)


def test_only_the_touched_items_are_read(open_site, embedded, monkeypatch):
    site, store_reads = open_site(**embedded), []
    site.play(impression(" ".join(f"i{n}" for n in range(500))))
    reader = follow(site.slot_counts("feed"), site.checkpoints())
    site.play(impression("new i1", 1), click("i2", 2))
    read = site.deployment.store.read
    monkeypatch.setattr(site.deployment.store, "read", lambda t: store_reads.extend(t) or read(t))
    totals, *_ = known(follow(reader, site.checkpoints()))
    assert [totals[item][:2] for item in ("new", "i1", "i2")] == [[0, 1], [0, 2], [1, 0]]
    assert {table.partition(":")[0] for _, table in store_reads} == {"delays", "buckets"}


def test_after_the_store_has_lost_its_last_writes(open_site, servers, tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        site = open_site(**servers | {"redis": redis.url})
        site.play(impression("a b"))
        redis.client().save()
        site.play(impression("b c", 1))
        reader = follow(site.slot_counts("feed"), site.checkpoints())
        redis.kill()
        redis.start()
        assert_up_to_date(reader, site)
        assert "c" not in known(reader)[0]
        site.play(impression("d", 2))
        assert_up_to_date(reader, site)
