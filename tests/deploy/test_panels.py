"""The panels' own queries, on series such as replicas, restarts and resets leave."""

import runpy

import pytest

from tests.deploy import DEPLOY
from tests.deploy.queries import DASHBOARDS, panels, unit_test

PANELS = panels()
SLOT = '{slot="s"}'


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # older Grafanas lack it
def test_the_committed_dashboards_are_what_their_source_makes():
    made = runpy.run_path(DEPLOY / "dashboards.py")["files"]()
    committed = {path: path.read_text() for path in DASHBOARDS}
    assert made == committed, "run python deploy/dashboards.py"


def series(metric, labels="", job="clickloop", **by_instance):
    return {
        f'clickloop_{metric}{{job="{job}", instance="{instance}", {labels}}}': values
        for instance, values in by_instance.items()
    }


def shows(title, minutes, values, query=0):
    """In millionths, as promtool compares exactly."""
    expected = {labels: round(value * 1e6) for labels, value in values.items()}
    return [(f"round(1e6 * ({PANELS[title][query]}))", minute, expected) for minute in minutes]


def test_replicas_that_come_go_and_miss_scrapes_count_once(tmp_path):
    def counts(metric, step, labels='slot="s"'):
        """Replica a is replaced by b, and c leaves its gauges out during an outage."""
        return series(
            metric,
            labels,
            a=f"0+{step}x8 stale",
            b=f"_x7 {7 * step}+{step}x13",
            c=f"0+{step}x3 stale _x5 {10 * step}+{step}x10",
        )

    given = (
        counts("impressions", 1000)
        | counts("successes", 250)
        | counts("item_impressions", 500, 'slot="s", item="x"')
        | counts("item_successes", 200, 'slot="s", item="x"')
        | series("impressions", 'slot="s"', job="another", a="0+90000x20")
        | series("lag", 'worker="bandit"', a="7x8 stale", b="_x7 7x13", c="7x20")
    )
    item, minutes = '{slot="s", item="x"}', range(1, 21)
    expectations = [
        *shows("Impressions", [7], {SLOT: 7000}),
        *shows("Successes", [20], {SLOT: 5000}),
        *shows("Overall click rate", minutes, {SLOT: 0.25}),
        *shows("Click rate", minutes, {SLOT: 0.25}),
        *shows("Traffic share", minutes, {item: 0.5}),
        *shows("Estimated rate", minutes, {item: 0.4}),
        *shows("Lag", minutes, {'{worker="bandit"}': 7}),
    ]
    unit_test(tmp_path, given, expectations)


def test_a_reset_or_a_restored_snapshot_leaves_the_click_rate_as_it_is(tmp_path):
    # A long past at 50%, then 25%. The counts fall a little at minute 6, and to nothing at 12.
    def counts(metric, past, step):
        values = f"{past}+{step}x5 {past + 2 * step}+{step}x5 0+{step}x8"
        return series(metric, 'slot="s"', a=values, b=values)

    given = counts("impressions", 10**6, 1000) | counts("successes", 10**6 // 2, 250)
    expectations = [
        *shows("Click rate", range(1, 21), {SLOT: 0.25}),
        *shows("Impressions", [14], {SLOT: 2000}),
        *shows("Overall click rate", [12], {}),
        *shows("Overall click rate", [13], {SLOT: 0.25}),
    ]
    unit_test(tmp_path, given, expectations)


def test_what_is_counted_while_no_replica_reports_is_not_lost(tmp_path):
    given = series("impressions", 'slot="s"', a="0+1000x5 stale _ 8000+1000x5")
    given |= series("successes", 'slot="s"', a="0+100x5 stale _ 2300+100x5")
    rate = panels(window="59s")["Click rate"][0]
    unit_test(tmp_path, given, [(rate, 8, {SLOT: 1800 / 3000})])


def test_a_new_item_has_its_whole_share_and_one_that_enters_the_most_shown_no_more(tmp_path):
    def item(slot, name, values):
        return series("item_impressions", f'slot="{slot}", item="{name}"', a=values)

    given = (
        series("impressions", 'slot="few"', a="0+1000x20")
        | item("few", "old", "0+1000x8 8500+500x11")
        | item("few", "new", "_x9 500+500x11")
        | series("impressions", 'slot="many"', a="1000000+1000x20")
        | item("many", "old", "500000+500x20")
        | item("many", "risen", "_x9 50000+100x11")
    )
    few, many = (panels(slot=slot, window="59s")["Traffic share"][0] for slot in ("few", "many"))
    expectations = [
        (few, 9, {'{slot="few", item="old"}': 0.5, '{slot="few", item="new"}': 0.5}),
        (many, 9, {'{slot="many", item="old"}': 0.5}),
        (many, 10, {'{slot="many", item="old"}': 0.5, '{slot="many", item="risen"}': 0.1}),
    ]
    unit_test(tmp_path, given, expectations)


def test_throughput_counts_each_event_once_through_a_rebalance_and_a_restart(tmp_path):
    labels = 'type="click", fate="counted", worker="{}"'
    # 20 a second. At minute 10 b takes over a's half, and at minute 20 it restarts.
    given = series(
        "events_total",
        labels.format("bandit"),
        a="0+600x10 stale",
        b="0+600x10 7200+1200x8 1200+1200x10",
    )
    given |= series("events_total", labels.format("deers"), c="0+1200x30")
    expectations = shows("Throughput", [8, 16, 20, 22, 30], {'{type="click"}': 20})
    unit_test(tmp_path, given, expectations)


def test_latency_is_taken_over_all_requests_and_not_replica_by_replica(tmp_path):
    route = 'route="/v1/recommend", le="{}"'
    given = series("request_seconds_bucket", route.format("0.01"), a="0+1000x9", b="0x9")
    for bound in "1", "+Inf":
        given |= series("request_seconds_bucket", route.format(bound), a="0+1000x9", b="0+1x9")
    expectations = shows("Latency", [9], {'{route="/v1/recommend"}': 0.0099099}, query=1)
    unit_test(tmp_path, given, expectations)


def test_the_fallback_share_is_of_deers_slots_alone_and_falls_to_zero(tmp_path):
    given = (
        series("retrain_every_seconds", 'slot="s"', a="60x30", b="60x30")
        | series("decisions_total", 'slot="s", source="fallback"', a="0+100x10 stale")
        | series("decisions_total", 'slot="s", source="deers"', b="0+300x30")
        | series("decisions_total", 'slot="ads", source="bandit"', b="0+300x30")
    )
    expectations = [
        *shows("Fallback share", [10], {SLOT: 0.25}),
        *shows("Fallback share", [30], {SLOT: 0}),
    ]
    unit_test(tmp_path, given, expectations)


def test_a_worker_is_behind_by_what_the_freshest_replica_says_once_it_has_begun(tmp_path):
    gauge = "read_until_timestamp_seconds"
    given = series(gauge, 'worker="bandit"', a="0 58+60x3 238x5", b="0 55+60x3 238x5")
    worker = '{worker="bandit"}'
    expectations = [
        *shows("Behind by", [0], {}),
        *shows("Behind by", [3], {worker: 2}),
        *shows("Behind by", [9], {worker: 302}),
    ]
    unit_test(tmp_path, given, expectations)
