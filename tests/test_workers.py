"""Both workers over the log and the store."""

import json
import random

import pytest

from clickloop.backends import sqlite_log
from clickloop.backends.store import Write
from clickloop.clock import DAY, HOUR, MINUTE
from clickloop.decisions import new_decision_id
from clickloop.errors import BadInput
from clickloop.state import layout
from clickloop.state.control import Recount, Reset
from clickloop.state.edits import erase_user, resume
from clickloop.workers.bandit import BanditRole
from clickloop.workers.deers import DeersRole
from tests.support.events import START, click, impression, order
from tests.support.oracle import expect
from tests.support.site import SLOTS
from tests.support.traffic import RULES, TRAFFIC_SLOTS, disordered, traffic

NOTHING = {"clicked": [], "skipped": []}


def stored(site, worker, table):
    homes = range(site.deployment.control.homes)
    return sum(
        site.deployment.store.sizes([(layout.worker_shard(worker, n), table) for n in homes])
    )


def test_shuffled_repeated_and_rebatched_traffic_gives_the_independent_count(open_site, backends):
    site, events = open_site(**backends, slots=TRAFFIC_SLOTS), traffic(seed=1, size=4_000)
    delivered = disordered(events, random.Random(1))
    for start in range(0, len(delivered), 450):
        site.play(*delivered[start : start + 450])
    site.assert_matches(expect(events, RULES))
    fates = site.status().events
    assert (fates["counted"], fates["duplicate"]) == (len(events), len(delivered) - len(events))


@pytest.mark.parametrize("workers", [(BanditRole,), (DeersRole,), (BanditRole, DeersRole)])
def test_records_in_the_wrong_partition_are_counted_once_at_home(open_site, servers, workers):
    site, events = open_site(workers=workers, **servers, slots=TRAFFIC_SLOTS), traffic(2, 900)
    for partition in range(3):
        site.send_raw(partition, *(json.dumps(each).encode() for each in events[partition::3]))
    site.settle()
    expected = expect(events, RULES)
    if BanditRole not in workers:
        expected.counts = {}
    if DeersRole not in workers:
        expected.histories = {}
    site.assert_matches(expected)


def test_undated_events_keep_their_order_and_are_never_duplicates(site):
    shown = [{"type": "impression", "user": "u", "slot": "feed", "item": item} for item in "cabba"]
    site.play(*shown, {"type": "click", "user": "u", "item": "b"})
    assert site.history("u") == {"clicked": ["b"], "skipped": ["c", "a", "b", "a"]}
    assert site.counts("feed") == {"a": (0, 2), "b": (1, 1), "c": (0, 1)}


def test_a_malformed_record_is_a_dead_letter_and_the_stream_goes_on(site):
    future = json.dumps(impression("a") | {"ts": "2100-01-01T00:00:00Z"}).encode()
    bad = [b"not json", b"\xff\xfe", b"", b'{"type": "click", "user": "u"}', future]
    offsets = site.send_raw(0, *bad, json.dumps(impression("a")).encode())
    site.settle()

    letters = site.dead_letters()
    topic = site.deployment.topics.events
    origins = [{"topic": topic, "partition": 0, "offset": offset} for offset in offsets[:-1]]
    assert [letter["origin"] for letter in letters] == origins
    assert [letter["record"] for letter in letters[:3]] == ["not json", "\\xff\\xfe", ""]
    assert "needs `item`" in letters[3]["reason"]
    assert "future" in letters[4]["reason"]
    assert (site.counts("feed"), site.status().events["rejected"]) == ({"a": (0, 1)}, 5)


def test_the_replay_buffer_is_amended_by_late_outcomes_and_survives_a_restart(open_site, backends):
    first = open_site(**backends)
    first.play(impression("a b", 0), impression("c", 10))
    first.close()
    site = open_site(**backends)
    site.play(order("b", 5), impression("z", -10))
    (trail,) = site.trails()
    assert [(each.items, [*each.feedback]) for each in trail.showings] == [
        (["z"], []),
        (["a", "b"], [1]),
        (["c"], []),
    ]
    assert trail.showings[1].feedback[1].ordered_at == (START + 5_000) * 1_000


def test_the_replay_buffer_keeps_the_latest_users_within_its_bound(open_site, embedded):
    site = open_site(**embedded, limits={"replay_bytes": 1_000})
    for user in range(40):
        site.play(impression(f"item-{user}", user=f"u{user}"))
    kept = sorted(int(trail.showings[0].items[0][5:]) for trail in site.trails())
    assert 5 < len(kept) < 25
    assert kept == [*range(40 - len(kept), 40)]
    site.play(impression("back", 5, user="u0"))
    (returned,) = [trail for trail in site.trails() if trail.showings[0].items == ["back"]]
    assert returned.opening.skipped_items == ["item-0"]


def test_a_long_trail_folds_its_oldest_steps_into_its_opening(open_site, embedded):
    site = open_site(**embedded)
    site.play(*(impression(f"i{n}", n) for n in range(205)), click("i1", 1.5))
    (trail,) = site.trails()
    assert (len(trail.showings), trail.showings[0].items) == (200, ["i5"])
    assert trail.opening.clicked_items == ["i1"]
    assert trail.opening.skipped_items == ["i0", "i2", "i3", "i4"]


def test_counts_are_also_kept_by_time_source_and_delay_within_bounds(open_site, embedded):
    site, ours = open_site(**embedded), new_decision_id("holdout")
    site.play(impression("a", 0, decision=ours), click("a", 5), impression("a b", 3 * 3600))
    counts = site.slot_counts("feed")
    counts.refresh_buckets()
    evidence, hour = counts.evidence(0), START // 3_600_000
    assert evidence.delays == {3: 1}
    assert [*evidence.buckets["minute"]] == [START // 60_000 + 180]
    assert {n: b.successes.sum() for n, b in evidence.buckets["hour"].items()} == {
        hour: 1,
        hour + 3: 0,
    }
    (sources,) = site.deployment.store.read([("bandit:0", counts.series.sources(hour))])
    assert [field.split(b":")[:2] for field, n in sources.items() if int(n)] == [
        [b"successes", b"holdout"]
    ]

    site.play(impression("b", 9 * 86_400), impression("b", -86_400))
    assert stored(site, "bandit", counts.series.sources(hour)) == 0
    assert stored(site, "bandit", counts.series.buckets) == 2
    assert stored(site, "bandit", counts.series.bucket("hour", hour)) == 0
    assert site.counts("feed") == {"a": (1, 1), "b": (0, 3)}


def test_everything_of_a_user_expires_and_the_counts_stay(open_site, embedded, pass_time):
    site = open_site(**embedded)
    site.play(impression("a b"), click("a"), impression("c", user="other"))
    pass_time(2 * HOUR)
    site.work_until(lambda: stored(site, "bandit", "open") == stored(site, "deers", "open") == 1)
    pass_time(8 * DAY)
    site.work_until(lambda: stored(site, "bandit", "open") == stored(site, "deers", "open") == 0)
    assert site.history("u") == {"clicked": ["a"], "skipped": ["b"]}
    pass_time(23 * DAY)
    site.work_until(lambda: stored(site, "deers", "history:feed") == 0)
    assert (site.history("u"), site.trails()) == (NOTHING, [])
    assert site.counts("feed") == {"a": (1, 0), "b": (0, 1), "c": (0, 1)}


def test_workers_that_were_down_for_days_still_match_what_arrived_in_time(
    open_site, embedded, pass_time
):
    site = open_site(**embedded)
    site.play(impression("a b"))
    pass_time(20 * MINUTE)
    site.send(click("a", 1_200))
    pass_time(3 * DAY)
    site.play(click("b", 1_200))
    assert site.counts("feed") == {"a": (1, 0), "b": (0, 1)}


def test_an_erased_user_goes_with_their_backlog_and_the_totals_stay(site):
    shown = impression("a b")
    site.play(shown, impression("a", user="other"))
    site.send(click("a"), impression("c", 5))
    erase_user(site.deployment, "u")
    assert site.history("u") == NOTHING
    assert len(site.trails()) == 1
    site.settle()
    assert (site.history("u"), stored(site, "deers", "replay:feed")) == (NOTHING, 1)

    site.play(shown, impression("d", 9))
    assert site.history("u") == {"clicked": [], "skipped": ["d"]}
    assert site.counts("feed") == {"a": (1, 1), "b": (0, 1), "c": (0, 1), "d": (0, 1)}


def test_erasing_reaches_the_bandit_workers_ledger_too(site):
    site.play(impression("secret-item"))
    erase_user(site.deployment, "u")
    shard = layout.worker_shard("bandit", site.deployment.home("u"))

    def ledgers():
        return b"".join(site.deployment.store.read([(shard, "open")])[0].values())

    assert b"secret-item" in ledgers()
    site.work_until(lambda: b"secret-item" not in ledgers())


def test_a_reset_forgets_one_slot_and_late_clicks_do_not_bring_it_back(site):
    site.play(impression("a"), impression("x", slot="other"))
    site.deployment.control.append([Reset("feed")])
    site.settle()
    site.play(click("a"), click("x"), impression("b", 5))
    assert (site.counts("feed"), site.counts("other")) == ({"b": (0, 1)}, {"x": (1, 0)})
    assert site.history("u") == {"clicked": [], "skipped": ["b"]}


def test_events_sent_again_after_a_reset_count_again_in_that_slot_alone(open_site, embedded):
    site = open_site(**embedded)
    events = click("a"), impression("a b"), impression("x", slot="other"), click("x")
    site.play(*events)
    site.deployment.control.append([Reset("feed")])
    site.settle()
    site.play(*events, *events)
    assert site.counts("feed") == {"a": (1, 0), "b": (0, 1)}
    assert site.counts("other") == {"x": (1, 0)}
    assert site.history("u") == {"clicked": ["a"], "skipped": ["b"]}


def test_changing_what_a_success_is_never_mixes_two_meanings(open_site, backends):
    by_clicks = open_site(**backends)
    by_clicks.play(impression("a", 0), click("a", 1), impression("b", 2))
    by_clicks.close()
    site = open_site(**backends, slots={"feed": SLOTS["feed"] | {"success": "order"}})
    site.play(click("b", 3), impression("c d", 4), click("c", 5), order("d", 6))
    assert site.counts("feed") == {"c": (0, 1), "d": (1, 0)}

    site.deployment.control.append([Recount("feed")])
    site.settle()
    assert site.counts("feed") == {"a": (0, 1), "b": (0, 1), "c": (0, 1), "d": (1, 0)}


def test_rebuilding_one_slot_leaves_every_count_and_history_right(open_site, backends):
    slots = TRAFFIC_SLOTS | {"banner": TRAFFIC_SLOTS["banner"] | {"policy": "deers"}}
    site, events = open_site(**backends, slots=slots), traffic(3, 1_500)
    site.send_raw(0, b"bad", *(json.dumps(each).encode() for each in events[:500]))
    site.play(*events[500:1_000])
    site.deployment.control.append([Recount("feed")])
    site.play(*events[1_000:])
    site.assert_matches(expect(events, RULES))
    assert (len(site.dead_letters()), site.status().events["counted"]) == (1, len(events))


@pytest.mark.parametrize("rounds_between", [0, 3])
def test_two_rebuilds_that_overlap_count_both_slots_once(
    open_site, embedded, monkeypatch, rounds_between
):
    site = open_site(workers=[BanditRole], **embedded)
    site.play(*(impression("a", n, slot) for n in range(100) for slot in ("one", "two")))
    monkeypatch.setattr(sqlite_log, "_PAGE", 20)
    site.deployment.control.append([Recount("one")])
    for _ in range(rounds_between):
        site.turn()
    site.deployment.control.append([Recount("two")])
    site.settle()
    assert site.counts("one") == site.counts("two") == {"a": (0, 100)}


def test_a_slot_that_was_reset_does_not_take_its_place_back_in_a_rebuild(
    open_site, embedded, pass_time
):
    site = open_site(**embedded, limits={"slots": 1})
    site.play(impression("a", slot="junk"))
    site.deployment.control.append([Reset("junk")])
    pass_time(MINUTE)
    site.play(impression("a", slot="real"))
    site.deployment.control.append([Recount("real")])
    site.settle()
    assert site.counts("real") == {"a": (0, 1)}


def test_a_rebuild_keeps_each_erasure_and_the_lateness_of_the_time(open_site, embedded, pass_time):
    site = open_site(**embedded)
    site.play(impression("a"), impression("b", user="late"))
    erase_user(site.deployment, "u")
    pass_time(MINUTE)
    site.play(click("a"))
    erase_user(site.deployment, "u")
    pass_time(2 * HOUR)
    site.play(click("b", user="late"))
    site.close()
    patient = open_site(**embedded, lateness="5h")
    patient.deployment.store.commit(
        "bandit:0",
        patient.deployment.store.heads(["bandit:0"])[0].revision,
        b"",
        Write(drop=["open", "counts:click:feed"]),
    )
    patient.settle()
    assert patient.counts("feed") == {"a": (0, 1), "b": (0, 1)}


def test_the_history_of_a_user_who_comes_back_does_not_expire(open_site, embedded, pass_time):
    site = open_site(**embedded)
    site.play(impression("old"), impression("x", user="silent"))
    pass_time(25 * DAY)
    site.work_until(lambda: stored(site, "deers", "history:feed") == 2)
    site.play(impression("new", 5), click("new", 6))
    pass_time(6 * DAY)
    site.work_until(lambda: site.history("silent") == NOTHING)
    assert site.history("u") == {"clicked": ["new"], "skipped": ["old"]}


def test_one_odd_stray_does_not_harm_those_forwarded_with_it(open_site, servers):
    site = open_site(workers=[BanditRole], **servers)
    plain = [json.dumps(impression("a", n)).encode() for n in range(3)]
    nested = [b'{"x":%b%b,%b' % (b"[" * n, b"]" * n, plain[0][1:]) for n in range(900, 1_000)]
    site.send_raw((site.deployment.home("u") + 1) % 3, *nested, *plain)
    site.settle()
    assert site.counts("feed") == {"a": (0, 3)}


def test_new_slots_and_items_past_the_limits_are_dead_letters(open_site, embedded):
    site = open_site(**embedded, limits={"slots": 2, "items": 3})
    site.play(*(impression("a", slot=f"flood-{n}") for n in range(50)))
    site.play(impression("a b"), impression("c d", 1), impression("c a", 2), impression("e", 3))
    assert [*site.status().slots] == ["feed", "flood-0", "flood-1"]
    assert site.counts("feed") == {"a": (0, 2), "b": (0, 1), "c": (0, 1)}
    reasons = [letter["reason"] for letter in site.dead_letters()]
    assert reasons == ["more than 2 slots without settings"] * 48 + [reasons[-1]] * 2
    assert "more than 3 items" in reasons[-1]


def test_items_shown_again_and_again_use_up_none_of_the_limit(open_site, embedded):
    site = open_site(**embedded, limits={"items": 3})
    for second in range(4):
        site.play(impression("a b", second))
    site.play(impression("c", 5), impression("d", 6))
    assert site.counts("feed") == {"a": (0, 4), "b": (0, 4), "c": (0, 1)}


def test_a_bot_holds_no_more_than_its_limit_and_others_are_counted(open_site, embedded):
    site = open_site(**embedded)
    site.send(*(impression("a", n / 100, user="bot") for n in range(100_000)))
    site.play(impression("b"), click("b"))
    assert site.counts("feed") == {"a": (0, 5_000), "b": (1, 0)}
    assert site.status().events["rejected"] == 95_000


def test_the_embedded_log_halts_at_a_gap_until_resumed(open_site, embedded, pass_time):
    site = open_site(**embedded)
    site.play(impression("a"))
    site.send(impression("lost", 1))
    pass_time(31 * DAY)
    site.send(impression("b", 2))
    site.work_until(lambda: all(worker.halted for worker in site.status().workers.values()))
    assert site.counts("feed") == {"a": (0, 1)}
    assert len([*resume(site.deployment)]) == 2
    site.settle()
    assert site.counts("feed") == {"a": (0, 1), "b": (0, 1)}
    assert site.status().workers["bandit"].missed == 1


def test_state_in_a_newer_format_is_refused(open_site, embedded):
    site = open_site(**embedded)
    site.deployment.store.commit("bandit:0", b"", b'{"format": 99}', Write())
    with pytest.raises(BadInput, match="format 99"):
        site.turn("bandit")
