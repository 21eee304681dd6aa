"""The status page in Chromium. Its clock stands still, so it reads only when a test lets it."""

import re
from contextlib import closing

import msgspec
import pytest
from playwright.sync_api import expect, sync_playwright

from clickloop.decisions import new_decision_id
from clickloop.state.edits import ItemEdit, edit_items
from clickloop.state.status import SlotStatus, Status, WorkerStatus
from clickloop.workers.bandit import BanditRole
from tests.servers import require
from tests.support.events import click, impression
from tests.support.processes import Service
from tests.support.site import Site

PAUSE = 2_000  # milliseconds between readings
AWKWARD = ["<img src=x onerror=alert(1)>", "a/b?c=%2F#d", "__proto__", "\u202eמרחב", "W" * 250]
COUNT_REQUESTS = """
    const send = fetch;
    window.asked = [];
    window.fetch = (path, options) => (asked.push(path), send(path, options));
"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    data = str(tmp_path_factory.mktemp("page"))
    with closing(Site([BanditRole], data=data, slots={})) as site:
        yield site


@pytest.fixture(scope="module")
def api(site, tmp_path_factory):
    config = tmp_path_factory.mktemp("api") / "c.toml"
    config.write_text("[slots.banner]\nholdout = 0.1\n")
    settings = {"config": config, "data": site.settings.data, "name": site.settings.name}
    with Service(config.parent, "run", "api", **settings) as api:
        yield api


@pytest.fixture
def page(browser):
    """No test may leave an exception, or anything that the page's own policy had to block."""
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.clock.pause_at(2_000_000_000)
        page.add_init_script(COUNT_REQUESTS)
        yield page
    assert faults == []


def visit(page, api, health="Healthy"):
    page.goto(api.url)
    expect(page.get_by_role("status")).to_have_text(health)


def figure(page, label):
    return page.locator(f"dt:text-is('{label}') + dd").first


def answer_with(page, worker, **slots):
    """For states that take long to bring about."""
    events = {"counted": 0, "duplicate": 0, "rejected": 0}
    body = msgspec.json.encode(Status(worker.lag, {"bandit": worker}, events, slots))
    page.route("**/v1/status", lambda route: route.fulfill(body=body))


def traffic(item, source, shown, clicked):
    for number in range(shown):
        decision = new_decision_id(source)
        yield impression(item, slot="banner", user=decision, decision=decision)
        if number < clicked:
            yield click(item, user=decision)


def test_posteriors_shares_and_lift_follow_the_traffic(page, api, site):
    site.play(*traffic("good", "bandit", 300, 60), *traffic("poor", "holdout", 100, 5))
    visit(page, api)
    banner = page.locator("section").first
    # The intervals are the quantiles of Beta(61, 241) and Beta(6, 96).
    rates = [r"20\.0%15\.9% . 24\.9%", r"5\.0%2\.2% . 11\.2%"]
    expect(banner.locator("td.rate")).to_have_text([*map(re.compile, rates)])
    expect(banner.locator("td.share")).to_have_text(["75.0%", "25.0%"])
    expect(banner.locator(".leader .item")).to_have_text("good")
    expect(figure(page, "Click rate")).to_have_text("16.3%65 clicks+45 from the lift")
    lift = api.get("/v1/status")["slots"]["banner"]["lift"]
    interval = f"+300.0%95%: {lift['low']:+,.1%} to {lift['high']:+,.1%}"
    expect(figure(page, "Lift over the holdout")).to_contain_text(interval)

    ticks = [each.bounding_box() for each in banner.locator(".axis text").all()]
    zero, *_, last = (box["x"] + box["width"] / 2 for box in ticks)
    end = float(banner.locator(".axis text").last.text_content().removesuffix("%"))
    curve = banner.locator(".density .edge").first
    peak = curve.evaluate("""path => {
        const at = n => path.getPointAtLength(path.getTotalLength() * n / 500);
        const top = Array.from({length: 500}, (_, n) => at(n)).sort((a, b) => a.y - b.y)[0];
        return top.matrixTransform(path.getScreenCTM()).x;
    }""")
    assert end * (peak - zero) / (last - zero) == pytest.approx(20, abs=0.3)

    site.play(*traffic("good", "bandit", 10, 0), *traffic("poor", "bandit", 90, 0))
    page.clock.run_for(PAUSE)
    expect(banner.locator("td.share")).to_have_text(["62.0%now 10.0%", "38.0%now 90.0%"])
    expect(figure(page, "Events a second")).to_have_text("50")


def test_names_stay_text_and_fit_a_phone(page, api, site):
    site.play(*(impression("", slot=f"odd {name}") | {"items": AWKWARD} for name in AWKWARD))
    site.play(impression("a", slot=".."), impression("b", slot="__proto__"))
    page.set_viewport_size({"width": 320, "height": 600})
    visit(page, api)
    search = page.get_by_role("searchbox")
    search.fill("ODD ")
    expect(page.locator("h2")).to_have_text(sorted(f"odd {name}" for name in AWKWARD))
    expect(page.locator("td.item")).to_have_text(sorted(AWKWARD) * len(AWKWARD))
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    search.fill("..")
    expect(page.locator("main")).to_contain_text("a browser cannot ask for this name")


def test_many_slots_and_items_are_read_a_page_at_a_time(page, api, site):
    for slot in range(8):
        edit_items(site.deployment, f"many-{slot}", [ItemEdit(f"i{n:02}") for n in range(25)])
    visit(page, api)
    page.evaluate("asked = []")
    page.get_by_role("searchbox").fill("many-")
    expect(page.locator("h2")).to_have_text([f"many-{slot}" for slot in range(6)])
    pages = [f"v1/slots/many-{slot}?limit=10&offset=0" for slot in range(6)]
    assert page.evaluate("asked") == ["v1/status", *pages]
    page.get_by_label("Slots").get_by_text("Next").click()
    expect(page.locator("h2")).to_have_text(["many-6", "many-7"])
    forward = page.get_by_label("Items").first.get_by_text("Next")
    forward.click()
    names = page.locator("section").first.locator("td.item")
    expect(names).to_have_text([f"i{n}" for n in range(10, 20)])
    page.keyboard.press("Enter")  # the button has kept its focus
    expect(names).to_have_text([f"i{n}" for n in range(20, 25)])
    expect(forward).to_be_disabled()


def test_nothing_is_asked_while_an_answer_is_due_or_the_page_is_hidden(page, api):
    def set_hidden(hidden):
        page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def readings_after(milliseconds):
        page.clock.run_for(milliseconds)
        return page.evaluate("asked").count("v1/status")

    visit(page, api)
    page.route("**/v1/status", lambda route: None)  # never answered
    set_hidden(True)
    assert readings_after(5 * PAUSE) == 1
    set_hidden(False)
    assert readings_after(0) == 2
    set_hidden(False)
    assert readings_after(5 * PAUSE) == 2


@pytest.mark.parametrize(
    ("fail", "said"),
    [
        (lambda route: route.fulfill(status=503, json={"error": "<b>is away"}), "<b>is away"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad gateway"), "HTTP 502"),
        (lambda route: route.abort(), "does not answer"),
    ],
    ids=["unavailable", "proxy", "gone"],
)
def test_an_outage_is_named_while_the_last_figures_stay(page, api, fail, said):
    visit(page, api)
    page.route("**/v1/**", fail)
    page.clock.run_for(PAUSE)
    expect(page.get_by_role("alert")).to_contain_text(said)
    expect(page.get_by_role("status")).to_have_text("Unavailable")
    expect(page.locator(".stale h2").first).to_have_text("banner")
    page.unroute_all()
    page.clock.run_for(PAUSE)
    expect(page.get_by_role("status")).to_have_text("Healthy")
    expect(page.locator(".stale, #notices p")).to_have_count(0)


def test_a_worker_that_reads_nothing_is_noticed(page, api, site):
    site.send(impression("a", slot="waiting"))
    visit(page, api)
    expect(figure(page, "Lag, in records")).to_have_text("1")
    page.clock.fast_forward(30_000)
    expect(page.get_by_role("alert")).to_contain_text("bandit worker: records are waiting")
    site.settle()
    page.clock.run_for(PAUSE)
    expect(page.get_by_role("status")).to_have_text("Healthy")


def test_models_and_halted_partitions_are_shown(page, api):
    answer_with(page, WorkerStatus(1, ["partition 3 is halted"]), a=SlotStatus("deers", True, True))
    visit(page, api, health="Needs attention")
    expect(page.get_by_role("alert")).to_have_text("bandit worker: partition 3 is halted")
    expect(figure(page, "Model")).to_contain_text("None yet")
    answer_with(page, WorkerStatus(), a=SlotStatus("deers", True, True, 7, 300.0, pinned=7))
    page.clock.run_for(PAUSE)
    expect(figure(page, "Model")).to_have_text("Version 75 min old, pinned")


def test_the_monitor_token_is_asked_for_and_opens_a_site_without_slots(page, embedded, tmp_path):
    tokens = {"client_token": "client", "monitor_token": "m€nitor", "admin_token": "admin"}
    with Service(tmp_path, "run", "api", **embedded, **tokens) as api:
        visit(page, api, health="Locked")
        page.clock.run_for(5 * PAUSE)
        assert page.evaluate("asked") == ["v1/status"]
        field = page.get_by_label("Monitor token")
        for token, said in [
            ("wrong", "That token is not valid"),
            ("client", "this needs the monitor token"),
            ("m€nitor", "No slots yet"),
        ]:
            field.fill(token)
            field.press("Enter")
            expect(page.get_by_text(said)).to_be_visible()
        expect(field).to_be_hidden()
        assert page.url == f"{api.url}/"
