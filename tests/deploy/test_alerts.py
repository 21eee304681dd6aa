"""promtool's unit tests: each fault raises its own alert and no other, and harmless events none."""

import re

import pytest

from tests.deploy import ROOT
from tests.deploy.queries import ALERTS, rules, unit_test

END = 180  # minutes; most faults begin at 100
SLOT, BANDIT = 'slot="s"', 'worker="bandit"'
COUNTED = f'events_total{{role="bandit", {BANDIT}, fate="counted", type="click"}}'
REJECTED = f'events_total{{role="bandit", {BANDIT}, fate="rejected", type="unknown"}}'
UNMATCHED = f'unmatched_outcomes_total{{{BANDIT}, reason="any"}}'
REFUSED = 'received_events_total{role="api", fate="rejected"}'
READ_UNTIL = f"read_until_timestamp_seconds{{{BANDIT}}}"
IMPRESSIONS, SUCCESSES = f"impressions{{{SLOT}}}", f"successes{{{SLOT}}}"
LAG, AGE = f"lag{{{BANDIT}}}", f"model_age_seconds{{{SLOT}}}"
AGEING = "30x99 90+60x80"

HEALTHY = {
    **{f'up{{role="{role}"}}': "1x180" for role in ("api", "bandit", "deers", "trainer")},
    "degraded{}": "0x180",
    LAG: "50x180",
    READ_UNTIL: "1000+60x180",
    f"halted_partitions{{{BANDIT}}}": "0x180",
    "store_bytes{}": "500x180",
    "store_limit_bytes{}": "1000x180",
    IMPRESSIONS: "0+1000x180",
    SUCCESSES: "0+100x180",
    AGE: "30x180",
    f"model_version{{{SLOT}}}": "1+1x180",
    f"model_pinned{{{SLOT}}}": "0x180",
    f"retrain_every_seconds{{{SLOT}}}": "60x180",
    COUNTED: "0+1000x180",
    REJECTED: "0+1x180",
    UNMATCHED: "0+10x180",
    'received_events_total{role="api", fate="accepted"}': "0+1000x180",
    REFUSED: "0x180",
}
QUIET = {IMPRESSIONS: "0+50x100 5000x79", SUCCESSES: "0+5x100 500x79"}

# The alert, the minute by which it fires, and the series that differ.
FAULTS = {
    "the trainer cannot be scraped": ("RoleDown", 104, {'up{role="trainer"}': "1x99 0x80"}),
    "the API is gone from discovery": ("RoleDown", 104, {'up{role="api"}': "1x99 stale"}),
    "Redis is away": ("Degraded", 104, {"degraded{}": "0x99 1x80"}),
    "lag grows": ("LagGrowing", 115, {LAG: "50x99 5000+5000x80"}),
    "lag grows, and scrapes miss it": (
        "LagGrowing",
        115,
        {LAG: "50x99 " + " ".join(f"{n * 10000} stale" for n in range(1, 42))},
    ),
    "a partition stands still": ("WorkerStalled", 105, {READ_UNTIL: "1000+60x99 7000x80"}),
    "no worker ever began": ("WorkerStalled", 5, {READ_UNTIL: "0x180"}),
    "a gap": ("PartitionHalted", 100, {f"halted_partitions{{{BANDIT}}}": "0x99 1x80"}),
    "the model ages under traffic": ("ModelStale", 125, {AGE: AGEING}),
    "no model comes": ("ModelMissing", 45, {AGE: "_", f"model_version{{{SLOT}}}": "_"}),
    "workers reject a twentieth": ("RejectsRising", 115, {REJECTED: "0+1x99 150+50x80"}),
    "the API rejects a twentieth": ("RejectsRising", 115, {REFUSED: "0x99 50+50x80"}),
    "half the clicks are unmatched": (
        "UnmatchedOutcomesRising",
        130,
        {UNMATCHED: "0+10x99 1500+500x80"},
    ),
    "the first unmatched clicks ever": (
        "UnmatchedOutcomesRising",
        130,
        {UNMATCHED: "_x100 500+500x80"},
    ),
    "clicks stop": ("ClicksStopped", 136, {SUCCESSES: "0+100x100 10000x79"}),
    "all traffic stops": (
        "ImpressionsStopped",
        136,
        {IMPRESSIONS: "0+1000x100 100000x79", SUCCESSES: "0+100x100 10000x79"},
    ),
    "Redis is nine tenths full": ("RedisNearlyFull", 106, {"store_bytes{}": "500x99 900x80"}),
}
HARMLESS = {
    "all is well": {},
    "a backlog drains": {LAG: "900000-5000x180"},
    "a burst passes": {LAG: "50x99 50000 90000 40000 50x77"},
    "a restart": {
        'up{role="bandit"}': "1x99 0 0 1x78",
        READ_UNTIL: "1000+60x99 7000 7000 7120+60x78",
        COUNTED: "0+1000x99 stale _ 0+1000x78",
        REJECTED: "0+1x99 stale _ 0+1x78",
        UNMATCHED: "0+10x99 stale _ 0+10x78",
    },
    "a rebuild": {READ_UNTIL: "1000+60x99 0 100+90x79"},
    "a reset": {IMPRESSIONS: "0+1000x99 0+1000x80", SUCCESSES: "0+100x99 0+100x80"},
    "a pinned model": {AGE: AGEING, f"model_pinned{{{SLOT}}}": "1x180"},
    "a trainer that rests": {
        AGE: AGEING,
        f'training_rounds_total{{{SLOT}, result="rested"}}': "0+1x180",
    },
    "a model that is retrained hourly": {
        AGE: AGEING,
        f"retrain_every_seconds{{{SLOT}}}": "3600x180",
    },
    "a small site at night": QUIET | {AGE: AGEING},
    "successes too rare to miss": {SUCCESSES: "0+1x9 10x170"},
    "Redis has no limit": {"store_limit_bytes{}": "0x180"},
    "a few rejects among few events": {
        COUNTED: "0+2x180",
        UNMATCHED: "0x180",
        REJECTED: "0x99 5x80",
    },
}


def scraped(changes):
    """With two API replicas, the second of which goes away for good at minute 50."""
    series = {}
    for name, values in (HEALTHY | changes).items():
        full = name if name.startswith("up") else f"clickloop_{name}"
        series[full.replace("{", '{job="clickloop", instance="a", ')] = values
    return series | {
        'up{job="clickloop", instance="b", role="api"}': "1x49 0x130",
        f'clickloop_lag{{job="clickloop", instance="b", {BANDIT}}}': "50x49 stale",
        'clickloop_degraded{job="clickloop", instance="b"}': "0x49 stale",
        'clickloop_degraded{job="another", instance="c"}': "1x180",
    }


def fired(span=""):
    firing = 'ALERTS{alertstate="firing"}'
    return f"count by (alertname) ({f'max_over_time({firing}[{span}])' if span else firing})"


@pytest.mark.parametrize(("alert", "minute", "changes"), FAULTS.values(), ids=FAULTS)
def test_a_fault_raises_its_alert_in_time_and_no_other(tmp_path, alert, minute, changes):
    once = {f'{{alertname="Clickloop{alert}"}}': 1}
    expectations = [(fired(), minute, once), (fired("1d"), END, once)]
    if minute >= 100:
        expectations.append((fired("1d"), 99, {}))
    unit_test(tmp_path, scraped(changes), expectations, [ALERTS])


@pytest.mark.parametrize("changes", HARMLESS.values(), ids=HARMLESS)
def test_what_is_harmless_raises_nothing(tmp_path, changes):
    unit_test(tmp_path, scraped(changes), [(fired("1d"), END, {})], [ALERTS])


def test_each_role_that_is_down_is_named_under_its_job(tmp_path):
    down = {'up{role="bandit"}': "1x99 0x80", 'up{role="deers"}': "1x99 stale"}
    named = {f'{{job="clickloop", role="{role}"}}': 1 for role in ("bandit", "deers")}
    query = 'count by (job, role) (ALERTS{alertstate="firing"})'
    unit_test(tmp_path, scraped(down), [(query, 104, named)], [ALERTS])


def test_a_share_of_unmatched_outcomes_that_is_usual_stops_raising_its_alert(tmp_path):
    expectations = [(fired(), minute, {}) for minute in (70, END)]
    unit_test(tmp_path, scraped({UNMATCHED: "0+400x180"}), expectations, [ALERTS])


def test_every_alert_is_tested_and_has_its_line_in_the_runbook():
    assert {f"Clickloop{alert}" for alert, _, _ in FAULTS.values()} == rules().keys()
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    assert re.findall(r"^\| `(Clickloop\w+)`", manual, re.MULTILINE) == list(rules())
