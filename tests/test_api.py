"""The HTTP API of one embedded `clickloop up`. Each test keeps to slots and users of its own."""

import json
import tracemalloc
from collections import Counter
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest

from clickloop import limits
from clickloop.api.guard import Refused
from clickloop.api.intake import Intake
from clickloop.api.long_arrays import is_longer
from clickloop.api.pool import FEW
from clickloop.api.schemas import decode_ask
from clickloop.decisions import new_decision_id
from clickloop.errors import BadInput
from clickloop.settings import Settings, load_settings
from tests.support.events import click, impression
from tests.support.processes import Service, clickloop
from tests.support.site import Reader, eventually

CONFIG = """
[slots.feed]
policy = "deers"
[slots.measured]
holdout = 0.3
price = 10
[slots.quiet]
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    (folder / "c.toml").write_text(CONFIG)
    with Service(folder, "up", data=folder, config=folder / "c.toml") as service:
        yield service


def put(api, slot, *items):
    edits = [{"item": item} if isinstance(item, str) else item for item in items]
    api.http.put(f"/v1/slots/{slot}/items", json=edits).raise_for_status()


def served(api, slot, **ask):
    return sorted(each["item"] for each in api.recommend(slot, **{"k": 50} | ask)["items"])


def test_events_are_accepted_or_rejected_one_by_one(api):
    batch = [impression("a", slot="mixed"), {"type": "click"}, 7, click("a") | {"ts": 4e12}]
    response = api.http.post("/v1/events", json=batch)
    assert (response.status_code, response.json()["accepted"]) == (202, 1)
    reasons = {each["index"]: each["reason"] for each in response.json()["rejected"]}
    assert [*reasons] == [1, 2, 3]
    assert "user" in reasons[1]
    assert "future" in reasons[3]

    single = b"\xef\xbb\xbf\r\n " + json.dumps(click("a", slot="mixed"), indent=2).encode()
    assert api.http.post("/v1/events", content=single).json() == {"accepted": 1, "rejected": []}
    api.settle()
    assert api.counts("mixed") == {"a": (1, 0)}


def test_a_recommendation_has_the_documented_shape_and_is_not_an_impression(api):
    put(api, "shape", "a", "b", "c")
    answer = api.recommend("shape", k=2)
    fixed = {"source": "bandit", "degraded": False, "known_user": False, "model": None}
    assert answer.items() >= fixed.items()
    assert len({each["item"] for each in answer["items"]}) == 2
    assert all(0 < each["propensity"] <= 1 for each in answer["items"])
    assert answer["decision"] != api.recommend("shape")["decision"]
    api.settle()
    assert api.counts("shape") == dict.fromkeys("abc", (0, 0))


def test_candidates_and_exclusions_bound_the_choice(api):
    put(api, "pool", "a", "b", {"item": "c", "active": False})
    assert served(api, "pool") == ["a", "b"]
    assert served(api, "pool", exclude=["a", "unknown"]) == ["b"]
    assert served(api, "pool", candidates=["b", "b", "c", "new", 7], exclude=["new"]) == ["7", "b"]
    assert served(api, "pool", candidates=[]) == served(api, "never-heard-of") == []


def test_each_of_many_candidates_is_told_from_the_others(api):
    put(api, "wide", *({"item": str(n), "active": n % 3 > 0} for n in range(900)))
    asked = {"k": 1_000, "candidates": [*range(500), *map(str, range(400, 1_000))]}
    wanted = {str(n) for n in range(1_000) if (n % 3 or n >= 900) and n % 7}
    assert served(api, "wide", **asked, exclude=[*range(0, 2_000, 7)]) == sorted(wanted)


@pytest.mark.parametrize("times", [1, FEW], ids=["one by one", "by their hashes"])
def test_items_that_python_hashes_alike_are_told_apart(api, times):
    put(api, "alike", {"item": "B0"}, {"item": "あ"}, {"item": "sale"})
    assert served(api, "alike", exclude=["B0", "sale"] * times) == ["あ"]
    assert served(api, "alike", candidates=["B0", "慳敬"] * times) == ["B0", "慳敬"]


def test_a_retired_item_stays_retired_and_keeps_its_counts(api):
    api.play(impression("a b", slot="retiring"))
    put(api, "retiring", {"item": "a", "active": False, "category": "hats"})
    put(api, "retiring", "a")
    api.play(impression("a", 1, slot="retiring"))
    assert served(api, "retiring") == ["b"]
    first = api.get("/v1/slots/retiring")["items"][0]
    assert first == {
        "item": "a",
        "category": "hats",
        "active": False,
        "successes": 0,
        "failures": 2,
        "p_best": 0,
    }
    put(api, "retiring", {"item": "a", "active": True})
    assert served(api, "retiring") == ["a", "b"]


def test_an_item_only_seen_in_impressions_lapses_a_week_behind_the_newest(api):
    put(api, "lapsing", "listed")
    api.play(impression("old listed", 0, slot="lapsing"), impression("mid", 86_400, slot="lapsing"))
    assert served(api, "lapsing") == ["listed", "mid", "old"]
    api.play(impression("new", 7.5 * 86_400, slot="lapsing"))
    assert served(api, "lapsing") == ["listed", "mid", "new"]


def test_retiring_an_item_everywhere_reaches_every_slot_until_one_restores_it(api):
    put(api, "left", "shared")
    put(api, "right", "shared")
    api.http.put("/v1/items", json=[{"item": "shared", "active": False}]).raise_for_status()
    put(api, "right", {"item": "shared", "active": True})
    assert (served(api, "left"), served(api, "right")) == ([], ["shared"])
    assert served(api, "never-heard-of", candidates=["shared"]) == []


def test_counts_come_in_pages_most_shown_first(api):
    api.play(*(impression(items, at, "pages") for at, items in enumerate(["c b a", "c b", "c"])))
    page = api.get("/v1/slots/pages", params={"limit": 1, "offset": 1})
    assert ([each["item"] for each in page["items"]], page["failures"]) == (["b"], 6)
    chances = [each["p_best"] for each in api.get("/v1/slots/pages")["items"]]
    assert sum(chances) == pytest.approx(1)


def test_a_slot_is_served_from_its_counts_amid_a_flood_of_slot_names(api):
    api.play(*(impression(f"item-{n}", slot=f"flood-{n}") for n in range(100)))
    assert sum('clickloop_impressions{slot="flood' in name for name in api.metrics()) <= 20
    for number in range(90, 100):
        eventually(lambda n=number: served(api, f"flood-{n}") == [f"item-{n}"])


def test_the_bandit_serves_from_the_counts(api):
    shown = [impression("good bad", user=f"learner-{n}", slot="learning") for n in range(200)]
    api.play(*shown, *(click("good", user=f"learner-{n}") for n in range(100)))
    chosen = Counter(api.recommend("learning")["items"][0]["item"] for _ in range(200))
    assert chosen["good"] > 180


def test_a_deers_slot_falls_back_to_the_bandit_and_keeps_histories(api):
    user = "Zoë/{a}%2F?#x"
    path = quote(user, safe="")
    api.play(impression("a b c", user=user), click("b", user=user))
    assert api.get(f"/v1/slots/feed/users/{path}") == {"clicked": ["b"], "skipped": ["c", "a"]}
    answer = eventually(lambda: (a := api.recommend("feed", user))["degraded"] is False and a)
    assert (answer["source"], answer["known_user"], answer["model"]) == ("fallback", True, None)

    assert api.http.delete(f"/v1/users/{path}").status_code == 200
    assert api.get(f"/v1/slots/feed/users/{path}") == {"clicked": [], "skipped": []}
    assert not api.recommend("feed", user)["known_user"]
    assert api.counts("feed")["b"] == (1, 0)


def test_a_stable_share_of_users_is_held_out(api):
    put(api, "measured", "a", "b", "c", "d")
    first, second = ([api.recommend("measured", f"h{n}") for n in range(400)] for _ in range(2))
    assert [each["source"] for each in first] == [each["source"] for each in second]
    held = [each["items"][0] for each in first if each["source"] == "holdout"]
    assert 90 < len(held) < 150
    assert {(each["item"], each["propensity"]) for each in held} == {(i, 0.25) for i in "abcd"}


def test_the_lift_over_the_holdout_is_in_the_status_and_the_metrics(api):
    def visits(source, successes, impressions, at=0):
        for number in range(impressions):
            fields = {"user": f"{source}-{at}-{number}", "decision": new_decision_id(source)}
            yield impression("a", at, "measured", **fields)
            if number < successes:
                yield click("a", at + 1, **fields)

    before_the_holdout = visits("bandit", 0, 500, at=-7_200)
    api.play(*before_the_holdout, *visits("bandit", 300, 1_000), *visits("holdout", 40, 200))
    lift = api.get("/v1/status")["slots"]["measured"]["lift"]
    assert (lift["relative_return"], lift["extra_revenue"]) == pytest.approx((0.5, 1_000))
    assert 0 < lift["low"] < 0.5 < lift["high"]
    assert api.metrics()['clickloop_lift{bound="low",slot="measured"}'] == lift["low"]
    assert "+50.0% over the holdout" in clickloop("status", **api.settings).stdout


def test_each_decision_is_logged_as_it_was_answered(api):
    answer = api.recommend("logged", candidates=["a", "b"])
    with closing(Reader(load_settings(data=str(api.settings["data"])))) as reader:
        topic = reader.deployment.topics.decisions
        eventually(lambda: answer in [json.loads(each.value) for each in reader.records(topic)])


def test_status_and_metrics_agree_with_the_counts(api):
    hostile = 'a"\\<b>'
    many = " ".join(f"item-{n}" for n in range(100))
    api.play(impression(many, slot="seen"), *(impression(hostile, n, "seen") for n in (1, 2)))
    api.play(click(hostile, 3))
    assert api.counts("seen")[hostile] == (1, 1)
    api.recommend("seen")
    slots = api.get("/v1/status")["slots"]
    assert (slots["quiet"]["has_traffic"], slots["seen"]["configured"]) == (False, False)

    metrics = api.metrics()
    assert metrics['clickloop_impressions{slot="seen"}'] == 102
    assert metrics['clickloop_successes{slot="seen"}'] == 1
    assert metrics['clickloop_item_impressions{item="a\\"\\\\<b>",slot="seen"}'] == 2
    assert sum("clickloop_item_successes" in name and '"seen"' in name for name in metrics) == 20
    assert metrics['clickloop_lag{worker="deers"}'] == 0
    assert metrics['clickloop_request_seconds_count{route="/v1/recommend",status="200"}'] > 0
    for worker in "bandit", "deers":
        name = f'clickloop_events_total{{fate="counted",type="click",worker="{worker}"}}'
        eventually(lambda name=name: api.metrics().get(name))


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/v1/events", b"{", 400, "truncated"),
        ("POST", "/v1/events", b"7", 400, "one event or an array"),
        ("POST", "/v1/events", b"[" * 100_000, 400, "recursion"),
        ("POST", "/v1/events", [{}] * (limits.BATCH_EVENTS + 1), 413, "50,000 events"),
        ("POST", "/v1/recommend", {"slot": "a"}, 400, "user"),
        ("POST", "/v1/recommend", {"user": "u", "k": 0}, 400, "k"),
        ("POST", "/v1/recommend", {"user": "u", "k": 1_001}, 400, "1000"),
        ("POST", "/v1/recommend", {"user": "u" * 257}, 400, "256"),
        ("POST", "/v1/recommend", {"user": "u", "candidates": [1] * 10_001}, 400, "10000"),
        ("PUT", "/v1/items", {"item": "a"}, 400, "array"),
        ("PUT", "/v1/items", [{"item": "a", "actve": False}], 400, "actve"),
        ("GET", "/v1/slots/a?limit=-1", b"", 400, "limit"),
        ("GET", "/v1/slots/%FF", b"", 400, "UTF-8"),
        ("GET", "/v1/slots/quiet/users/u", b"", 404, "deers"),
        ("GET", "/v1/recommend", b"", 405, "POST"),
        ("GET", "/nowhere", b"", 404, "no such path"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_request_is_refused_with_its_cause(api, method, path, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = api.http.request(method, path, content=content)
    assert response.status_code == status
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("decode", "around"),
    [
        (lambda body: Intake(Settings()).take(body, ""), b"%b"),
        (lambda body: Intake(Settings()).take(body, "segment"), b'{"batch": %b}'),
        (decode_ask, b'{"user": "u", "exclude": %b}'),
    ],
    ids=["events", "batch", "recommend"],
)
def test_an_array_of_tiny_values_is_refused_without_being_built(decode, around):
    body = around % (b"[" + b'"ab",' * 3_000_000 + b"1]")
    tracemalloc.start()
    try:
        with pytest.raises((Refused, BadInput), match="more than"):
            decode(body)
        assert tracemalloc.get_traced_memory()[1] < 3 * len(body)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("array", "longer"), [("[1,2]", 0), ('[[1,2],",,"]', 0), ("[1,2,3]", 1)])
def test_an_array_at_the_limit_is_not_too_long(array, longer):
    assert is_longer(array.encode(), 2) == longer


def test_the_api_does_without_torch(api):
    assert "libtorch" not in Path(f"/proc/{api.process.pid}/maps").read_text()


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://shop.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"host": "rebound.example"},
    ],
)
def test_a_web_page_cannot_drive_the_tokenless_api(api, headers):
    posted = api.http.post("/v1/events", json=impression("a", slot="forged"), headers=headers)
    assert posted.status_code == api.http.get("/v1/status", headers=headers).status_code == 403
    own_page = {"origin": api.url, "sec-fetch-site": "same-origin"}
    assert "forged" not in api.get("/v1/status", headers=own_page)["slots"]


def test_the_openapi_document_describes_the_routes(api):
    document = api.get("/openapi.json")
    assert {"/v1/events", "/v1/recommend", "/v1/users/{user}"} <= document["paths"].keys()
    assert document["components"]["schemas"]["Ask"]["required"] == ["user"]
    assert api.http.get("/").headers["content-type"].startswith("text/html")
