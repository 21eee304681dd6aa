"""`/v1/recommend` beside FastAPI, and `POST /v1/events`, under load from wrk."""

from collections import Counter
from collections.abc import Callable, Sequence
from math import isclose
from statistics import median

from bench.speed.harness import Bench, Disagreement, print_head, print_row
from bench.speed.serving_load import CONNECTIONS, Load, Run
from bench.speed.serving_sites import Site, names, new_users, visit
from clickloop.models.bandit.reference import NINE_ADS
from tests.support.processes import Service

ROUNDS = 3  # in which clickloop and its peer take turns; the medians count
BODIES = 2_000  # different requests to the bandit, sent in turn
SLOTS = [f"slot-{number}" for number in range(100)]
FEEDS = {f"feed-{size}": size for size in (100, 1_000, 100_000)}
SHARE_ANSWERS, SHARE_TOLERANCE = 1_000, 0.09  # four standard errors of a difference

Ask = dict[str, object]


def run(bench: Bench) -> None:
    bandit(bench)
    deers(bench)


def bandit(bench: Bench) -> None:
    config = "".join(f"[slots.{slot}]\n" for slot in SLOTS)
    with Site(bench, config + "[slots.textbook.bandit]\ntextbook = true") as site:
        roles = site.service("run", "api"), site.service("run", "bandit")
        api, worker, peer = site.start(*roles, site.peer("bandit"))
        random, nine = site.random, dict(zip(names(9), NINE_ADS, strict=True))
        rates = dict.fromkeys(["ads-9", "textbook", *SLOTS], nine)
        for size in 1_000, 10_000:
            rates[f"ads-{size}"] = {ad: random.betavariate(2, 60) for ad in names(size)}
            rates[f"ads-{size}"]["item-6"] = 0.35
        for slot, ads in rates.items():
            times = {"ads-9": 2_000, "ads-10000": 30}.get(slot, 100)
            site.show_ads(api, slot, ads, times)
        api.settle()
        for slot in rates:
            site.copy_counts(slot)
        check_shares(api, peer)
        users, thousand = new_users(BODIES, random), names(1_000)

        def case(title: str, slots: Sequence[str], server: Service = api, **how) -> None:
            with site.changing({slot: rates[slot] for slot in slots}):
                compare(
                    bench, title, asks(slots, users, how.pop("more", dict)), server, peer, **how
                )

        print_comparison_head("Bandit", "FastAPI")
        case("9 ads", ["ads-9"])
        case("1,000 ads", ["ads-1000"])
        case("10,000 ads", ["ads-10000"])
        case("1,000 ads, k=10", ["ads-1000"], more=lambda: {"k": 10})
        case("1,000 ads, 5 excluded", ["ads-1000"], more=picked(site, "exclude", thousand, 5))
        case(
            "50 `candidates` of 1,000", ["ads-1000"], more=picked(site, "candidates", thousand, 50)
        )
        case("9 ads in each of 100 slots", SLOTS)
        case("9 ads, one client", ["ads-9"], connections=1)
        with site.service("up") as up:
            worker.terminate()
            case("9 ads, `clickloop up` with its workers", ["ads-9"], up)
        events(site, api, users)


def events(site: Site, api: Service, users: list[str]) -> None:
    print_head("`POST /v1/events`", "Events/s", "Events/CPU-s", "Median ms", "p99 ms")
    shown = [visit("posted", user, ["item-1"], [])[0] | {"id": user} for user in users]
    for size, connections in (1, 1), (1, CONNECTIONS), (100, CONNECTIONS), (1_000, 4):
        bodies = [shown[at : at + size] for at in range(0, len(shown), size)]
        load = Load(site.bench, "/v1/events", bodies)
        done = typical([load.flat_out(api, connections) for _ in range(ROUNDS)])
        rates = (f"{size * each:,.0f}" for each in (done.rate, done.cpu_rate))
        title = f"{size:,} a request, {connections} at once"
        print_row(title, *rates, f"{done.median:.1f}", f"{done.p99:.1f}")


def deers(bench: Bench) -> None:
    config = "".join(f'[slots.{slot}]\npolicy = "deers"\nretrain_every = "2s"\n' for slot in FEEDS)
    with Site(bench, config) as site:
        api, _, worker = site.start(*(site.service("run", r) for r in ("api", "bandit", "deers")))
        users = {slot: site.fill_feed(api, slot, size) for slot, size in FEEDS.items()}
        api.settle()
        site.train(api, users)
        worker.terminate()  # the peers hold copies of the histories
        plain, once = site.start(site.peer("plain"), site.peer("once"))
        small, medium, large = FEEDS
        everything, thousand = names(FEEDS[large]), names(1_000)
        excluding = picked(site, "exclude", thousand, 20)

        def case(title: str, slot: str, peer: Service | None = plain, **how) -> None:
            bodies = asks([slot], users[slot], how.pop("more", dict))
            if peer:
                check_q(api, peer, bodies[:20])
            compare(bench, title, bodies, api, peer, **how)

        print_comparison_head("DEERS", "Plain torch")
        case("100 items", small)
        case("1,000 items", medium)
        for size in 100, 1_000:
            sent = picked(site, "candidates", everything, size)
            case(f"{size:,} `candidates` of 100,000", large, more=sent)
        shuffled = picked(site, "candidates", thousand, 1_000)
        case("1,000 `candidates` of 1,000", medium, more=shuffled)
        case("1,000 items, k=10, 20 excluded", medium, more=lambda: excluding() | {"k": 10})
        case("100 items, one client", small, connections=1)
        case("100,000 items", large, None)
        case("100,000 items, k=10, 20 excluded", large, None, more=lambda: excluding() | {"k": 10})
        with site.changing({large: dict.fromkeys(everything, 0.1)}):
            case("100,000 items, whose counts change", large, None)
        print_comparison_head("DEERS", "torch, state encoded once")
        case("100 items", small, once, is_paced=False)
        case("1,000 items", medium, once, is_paced=False)


def asks(slots: Sequence[str], users: list[str], more: Callable[[], Ask]) -> list[Ask]:
    return [{"slot": slots[n % len(slots)], "user": user} | more() for n, user in enumerate(users)]


def picked(site: Site, field: str, items: list[str], count: int) -> Callable[[], Ask]:
    """Other items for every request."""
    return lambda: {field: site.random.sample(items, count)}


def print_comparison_head(title: str, peer: str) -> None:
    ours = "Requests/s", "Requests/CPU-s", "p99 ms", "p99 ms at half load", "Degraded"
    print_head(title, *ours, f"{peer}: requests/s", "Requests/CPU-s", "p99 ms", "Wall", "CPU")


def compare(
    bench: Bench,
    title: str,
    bodies: list[Ask],
    api: Service,
    peer: Service | None,
    connections: int = CONNECTIONS,
    is_paced: bool = True,
) -> None:
    load, before = Load(bench, "/v1/recommend", bodies), decisions(api)
    servers = [api, peer] if peer else [api]
    rounds = [[load.flat_out(each, connections) for each in servers] for _ in range(ROUNDS)]
    ours, *others = map(typical, zip(*rounds, strict=True))
    at_half = ""
    if is_paced and connections > 1:
        at_half = f"{typical([load.paced(api, ours.rate / 2) for _ in range(ROUNDS)]).p99:.1f}"
    made = decisions(api) - before
    if made["unlogged"]:
        raise Disagreement(f"{made['unlogged']:,.0f} decisions were not logged")
    cells = [*figures(ours), at_half, f"{made['degraded'] / made['all']:.1%}"]
    for theirs in others:
        ratios = ours.rate / theirs.rate, ours.cpu_rate / theirs.cpu_rate
        cells += *figures(theirs), *(f"{each:.1f}x" for each in ratios)
    print_row(title, *cells, *[""] * (10 - len(cells)))


def typical(runs: Sequence[Run]) -> Run:
    return Run._make(map(median, zip(*runs, strict=True)))


def figures(done: Run) -> list[str]:
    return [f"{done.rate:,.0f}", f"{done.cpu_rate:,.0f}", f"{done.p99:.1f}"]


def decisions(api: Service) -> Counter[str]:
    samples = api.metrics()
    counts = Counter(unlogged=samples["clickloop_unlogged_decisions_total"])
    for name, value in samples.items():
        if name.startswith("clickloop_decisions_total"):
            counts.update(all=value, degraded=value * ('degraded="true"' in name))
    return counts


def check_shares(api: Service, peer: Service) -> None:
    """The textbook rule must share out its answers as the peer does; the default must have the
    same favourite."""

    def chosen(server: Service, slot: str, answers: int) -> Counter[str]:
        return Counter(server.recommend(slot)["items"][0]["item"] for _ in range(answers))

    ours, theirs = (chosen(server, "textbook", SHARE_ANSWERS) for server in (api, peer))
    if (
        max(((ours - theirs) | (theirs - ours)).values(), default=0)
        > SHARE_TOLERANCE * SHARE_ANSWERS
    ):
        raise Disagreement(f"Thompson sampling chose {ours}, but in the peer {theirs}")
    for slot in "ads-9", "ads-1000":
        ours, theirs = (chosen(server, slot, 100).most_common(1)[0][0] for server in (api, peer))
        if ours != theirs:
            raise Disagreement(f"the favourite of {slot} is {ours}, but in the peer {theirs}")


def check_q(api: Service, peer: Service, bodies: list[Ask]) -> None:
    """Unless clickloop explored, its list must have the Q values of the peer's, place by place."""
    compared = 0
    for body in bodies:
        ours, theirs = api.recommend(**body), peer.recommend(**body)
        if not ours["degraded"] and all(each["propensity"] > 0.5 for each in ours["items"]):
            pairs = zip(ours["items"], theirs["items"], strict=True)
            if not all(isclose(a["score"], b["score"], rel_tol=1e-4) for a, b in pairs):
                raise Disagreement(f"DEERS answered {ours}, but the peer {theirs}")
            compared += 1
    if compared < len(bodies) / 2:
        raise Disagreement(f"only {compared} of {len(bodies)} answers could be compared")
