"""The Grafana dashboards. `python deploy/dashboards.py` writes them into the chart.

Gauges from the store are alike on every API replica, so queries take their `max`. Counters belong
to one process, so queries `sum` their rates.
"""

from pathlib import Path
from typing import TypeVar

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model

FOLDER = Path(__file__).parent / "chart" / "files" / "dashboards"
SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
JOB = 'job="$job"'
SLOT = f'{JOB}, slot=~"$slot"'

Queries = dict[str, str]  # by legend
Panel = TypeVar("Panel", stat.Panel, timeseries.Panel)


def stored(metric: str, by: str = "slot", where: str = SLOT) -> str:
    return f"max by ({by}) (clickloop_{metric}{{{where}}})"


def a_step_ago(metric: str, by: str = "slot") -> str:
    return f"max by ({by}) (clickloop_{metric}{{{SLOT}}} offset $__interval)"


def gained(metric: str, by: str = "slot", if_new: str = "") -> str:
    """What a stored count has gained, step by step. `if_new` is where a new series starts from.

    `rate` would read any fall as a restart from zero, and so the whole count as new. These fall
    when a credit moves to another item, a snapshot is restored or a slot is reset.
    """
    last_seen = (
        f"max by ({by}) (last_over_time(clickloop_{metric}{{{SLOT}}}[5m] offset $__interval))"
    )
    before = " or ".join(filter(None, [a_step_ago(metric, by), if_new, last_seen]))
    step = f"clamp_min({stored(metric, by)} - ({before}), 0)"
    return f"sum_over_time({step}[$__rate_interval:$__interval])"


def traffic_share() -> str:
    """An item that appears starts from 0, unless it may have been among those left unreported."""
    by, total = "slot, item", a_step_ago("impressions")
    unreported = f"sum by (slot) ({a_step_ago('item_impressions', by)}) < {total}"
    none_hidden = f"and on (slot) {total} unless on (slot) {unreported}"
    shown = gained("item_impressions", by, f"(0 * {stored('item_impressions', by)} {none_hidden})")
    return f"{shown} / on (slot) group_left () ({gained('impressions')} > 0)"


def per_second(metric: str, by: str, where: str = JOB) -> str:
    return f"sum by ({by}) (rate(clickloop_{metric}{{{where}}}[$__rate_interval]))"


def quantiles(metric: str, by: str, where: str = JOB) -> Queries:
    buckets = per_second(f"{metric}_bucket", f"le, {by}", where)
    return {
        f"{{{{{by}}}}} {name}": f"histogram_quantile({level}, {buckets})"
        for name, level in (("median", 0.5), ("p99", 0.99))
    }


def described(panel: Panel, title: str, about: str, unit: str, queries: Queries) -> Panel:
    for letter, (legend, expression) in zip("ABCD", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(expression).legend_format(legend)
        panel.with_target(query.instant() if isinstance(panel, stat.Panel) else query.range())
    return panel.title(title).description(about).unit(unit).datasource(SOURCE)


def figure(title: str, about: str, unit: str, queries: Queries, *steps: str | float) -> stat.Panel:
    """A number now. `steps` are colours, with the value at which one turns into the next."""
    colours, limits = steps[::2] or ["text"], [None, *steps[1::2]]
    thresholds = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE)
    thresholds.steps([model.Threshold(*step) for step in zip(limits, colours, strict=True)])
    return (
        described(stat.Panel(), title, about, unit, queries)
        .thresholds(thresholds)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]))
        .text_mode(common.BigValueTextMode.VALUE_AND_NAME)
        .graph_mode(common.BigValueGraphMode.NONE)
        .span(4)
        .height(5)
    )


def graph(title: str, about: str, unit: str, queries: Queries, span: int = 8) -> timeseries.Panel:
    legend = options.VizLegendOptions().show_legend(True).placement(common.LegendPlacement.BOTTOM)
    tooltip = options.VizTooltipOptions().mode(common.TooltipDisplayMode.MULTI)
    return (
        described(timeseries.Panel(), title, about, unit, queries)
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend.display_mode(common.LegendDisplayMode.LIST))
        .tooltip(tooltip.sort(common.SortOrder.DESCENDING))
        .show_points(common.VisibilityMode.NEVER)
        .max_data_points(120)  # wider steps, so that each has enough clicks to make a rate of
        .span(span)
        .height(8)
    )


def choice(name: str, label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({selector}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def board(name: str, *rows: dashboard.Row | stat.Panel | timeseries.Panel) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("clickloop").type(model.DashboardLinkType.DASHBOARDS)
    others.placement(None)  # beside the variables; the SDK's default is a menu
    made = (
        dashboard.Dashboard(f"clickloop: {name}")
        .uid(f"clickloop-{name}")
        .tags(["clickloop"])
        .link(others.tags(["clickloop"]).include_vars(True).keep_time(True))
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data").type("prometheus"))
        .with_variable(choice("job", "Deployment", "clickloop_degraded"))
    )
    for number, each in enumerate(rows, 1):
        add = made.with_row if isinstance(each, dashboard.Row) else made.with_panel
        add(each.id(number))
    return made


def earning() -> dashboard.Dashboard:
    def lift(bound: str) -> str:
        return stored("lift", where=f'{SLOT}, bound="{bound}"')

    by_item = "slot, item"
    fallbacks = per_second("decisions_total", "slot", f'{SLOT}, source="fallback"')
    decisions = per_second("decisions_total", "slot", SLOT)
    deers_decisions = f"({decisions} > 0 and {stored('retrain_every_seconds')})"
    slots = choice("slot", "Slot", f"clickloop_impressions{{{JOB}}}").multi(True).include_all(True)
    return board(
        "earning",
        figure(
            "Impressions",
            "Exact, since the slot's last reset.",
            "locale",
            {"{{slot}}": stored("impressions")},
        ),
        figure(
            "Successes",
            "Impressions that led to a click, or to an order where that is the slot's success.",
            "locale",
            {"{{slot}}": stored("successes")},
        ),
        figure(
            "Overall click rate",
            "Successes per impression, since the slot's last reset.",
            "percentunit",
            {"{{slot}}": f"{stored('successes')} / ({stored('impressions')} > 0)"},
        ),
        figure(
            "Lift",
            "The click rate over that of the holdout, who get random items, in the last 8 days.",
            "percentunit",
            {"{{slot}}": lift("estimate")},
        ).no_value("Needs a holdout"),
        figure(
            "Lift at least",
            "The low end of the lift's 95% interval. Above zero, the slot earns.",
            "percentunit",
            {"{{slot}}": lift("low")},
            *("orange", 0, "green"),
        ).no_value("Needs a holdout"),
        figure(
            "Extra revenue",
            "Successes beyond the holdout's rate, times the slot's price, in the last 8 days.",
            "short",
            {"{{slot}}": stored("extra_revenue")},
        ).no_value("Needs a holdout"),
        graph(
            "Click rate",
            "New successes per new impression, as the workers count them.",
            "percentunit",
            {"{{slot}}": f"{gained('successes')} / ({gained('impressions')} > 0)"},
            span=12,
        ).min(0),
        graph(
            "Lift over the holdout",
            "The estimate, with its 95% interval dashed.",
            "percentunit",
            {
                "{{slot}}": lift("estimate"),
                "{{slot}} low": lift("low"),
                "{{slot}} high": lift("high"),
            },
            span=12,
        ).override_by_regexp(
            "/ (low|high)$/",
            [model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [4, 6]})],
        ),
        dashboard.Row("Items in $slot").repeat("slot"),
        graph(
            "Traffic share",
            "Of new impressions, for the slot's 20 most shown items. The rest is the others'.",
            "percentunit",
            {"{{item}}": traffic_share()},
            span=12,
        )
        .stacking(options.StackingConfig().mode(common.StackingMode.NORMAL).group("A"))
        .fill_opacity(60)
        .min(0),
        graph(
            "Estimated rate",
            "Each of those items' successes per impression, since the slot's last reset.",
            "percentunit",
            {
                "{{item}}": f"{stored('item_successes', by_item)}"
                f" / ({stored('item_impressions', by_item)} > 0)"
            },
            span=12,
        ).min(0),
        dashboard.Row("DEERS"),
        graph(
            "Loss",
            "The training loss of the model that is served.",
            "short",
            {"{{slot}}": stored("model_loss")},
            span=6,
        ),
        graph(
            "Q range",
            "Its lowest and highest Q value in training. If the range keeps widening, it diverges.",
            "short",
            {"{{slot}} lowest": stored("model_q_min"), "{{slot}} highest": stored("model_q_max")},
            span=6,
        ),
        graph(
            "Model age",
            "It grows while the slot has little traffic, or a version is pinned.",
            "s",
            {"{{slot}}": stored("model_age_seconds")},
            span=6,
        ).min(0),
        graph(
            "Fallback share",
            "Of a DEERS slot's decisions, those that the bandit made for want of a model.",
            "percentunit",
            {"{{slot}}": f"{fallbacks} / {deers_decisions} or 0 * {deers_decisions}"},
            span=6,
        )
        .min(0)
        .max(1),
    ).with_variable(slots.current(model.VariableOption(text="All", value="$__all")))


def health() -> dashboard.Dashboard:
    lag = stored("lag", "worker", JOB)
    # Against the time of the scrape, or the figure would rise between two of them.
    read_until = f"clickloop_read_until_timestamp_seconds{{{JOB}}}"
    behind = f"clamp_min(min by (worker) (timestamp({read_until}) - ({read_until} > 0)), 0)"
    used, limit = stored("store_bytes", "job", JOB), stored("store_limit_bytes", "job", JOB)
    # Both kinds of worker read every event.
    once = f'{JOB}, worker="bandit"'
    counted = f'{once}, fate="counted"'
    rejected = f'{JOB}, fate="rejected"'
    return board(
        "health",
        figure(
            "Replicas up",
            "Those that answer a scrape.",
            "none",
            {"{{role}}": f"sum by (role) (up{{{JOB}}} or 0 * last_over_time(up{{{JOB}}}[1h]))"},
            *("red", 1, "green"),
        ),
        figure(
            "Alerts firing",
            "Prometheus lists them, each with what to do.",
            "none",
            {"alerts": f'count(ALERTS{{{JOB}, alertstate="firing"}}) or vector(0)'},
            *("green", 1, "red"),
        ),
        figure(
            "Degraded replicas",
            "API replicas that cannot reach Kafka or Redis.",
            "none",
            {"api": f"sum(clickloop_degraded{{{JOB}}})"},
            *("green", 1, "red"),
        ),
        figure(
            "Halted partitions",
            "They wait for `clickloop resume`.",
            "none",
            {"{{worker}}": stored("halted_partitions", "worker", JOB)},
            *("green", 1, "red"),
        ),
        figure(
            "Behind by",
            "Every event older than this is counted. Up to a second or two is normal.",
            "s",
            {"{{worker}}": behind},
            *("green", 10, "orange", 120, "red"),
        ),
        figure(
            "Redis full",
            "The fullest server's share of its `maxmemory`.",
            "percentunit",
            {"used": f"{used} / ({limit} > 0)"},
            *("green", 0.7, "orange", 0.85, "red"),
        ).no_value("No limit"),
        dashboard.Row("Events"),
        graph(
            "Throughput",
            "Events counted a second.",
            "cps",
            {"{{type}}": per_second("events_total", "type", counted)},
        ),
        graph(
            "Lag", "Records that are in Kafka and not yet counted.", "short", {"{{worker}}": lag}
        ),
        graph(
            "Freshness",
            "From the arrival of a batch's first record to its commit.",
            "s",
            quantiles("freshness_seconds", "worker"),
        ),
        graph(
            "Rejects",
            "The API tells the sender why. For the workers', run `clickloop rejects`.",
            "cps",
            {
                "api": per_second("received_events_total", "job", rejected),
                "{{worker}}": per_second("events_total", "worker", f'{rejected}, worker!="deers"'),
            },
        ),
        graph(
            "Unmatched outcomes",
            "Clicks and orders that found no impression, once their window and lateness are over.",
            "cps",
            {
                "all": f"{per_second('unmatched_outcomes_total', 'job', once)}"
                f" or 0 * {per_second('events_total', 'job', once)}",
                "{{reason}}": per_second("unmatched_outcomes_total", "reason", once),
            },
        ),
        graph(
            "Batch time",
            "To join and commit one partition's batch.",
            "s",
            quantiles("batch_seconds", "worker"),
        ),
        dashboard.Row("API"),
        graph(
            "Requests",
            "Answers a second, without probes and scrapes.",
            "reqps",
            {
                "{{route}} {{status}}": per_second(
                    "request_seconds_count", "route, status", f'{JOB}, route=~"/v1/.*"'
                )
            },
        ),
        graph(
            "Latency",
            "Inside the API, over all replicas.",
            "s",
            quantiles("request_seconds", "route", f'{JOB}, route=~"/v1/(recommend|events|batch)"'),
        ),
        graph(
            "Decisions",
            "By what chose the items.",
            "cps",
            {"{{source}}": per_second("decisions_total", "source")},
        ),
        dashboard.Row("Resources"),
        graph(
            "Redis memory",
            "Of the fullest server.",
            "bytes",
            {"used": used, "limit": f"{limit} > 0"},
        ).min(0),
        graph(
            "Memory",
            "Of each role's largest replica.",
            "bytes",
            {"{{role}}": f"max by (role) (process_resident_memory_bytes{{{JOB}}})"},
        ).min(0),
        graph(
            "CPU",
            "Of each role's busiest replica. A process can use about one core.",
            "percentunit",
            {
                "{{role}}": "max by (role)"
                f" (rate(process_cpu_seconds_total{{{JOB}}}[$__rate_interval]))"
            },
        ).min(0),
    )


def files() -> dict[Path, str]:
    encoder = JSONEncoder(indent=2, sort_keys=True)
    return {
        FOLDER / f"{make.__name__}.json": encoder.encode(make().build()) + "\n"
        for make in (earning, health)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
