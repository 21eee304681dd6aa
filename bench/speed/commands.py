"""Every command as users run it, at two sizes ten times apart, with its report checked."""

import compileall
import json
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from statistics import median

import msgspec

import clickloop
from bench.speed.commands_files import EXPORTS, Export, native, segment, story
from bench.speed.harness import (
    Bench,
    Cost,
    Disagreement,
    cpu_seconds,
    measured,
    print_head,
    print_row,
)
from clickloop.backends.log import Topic
from clickloop.clock import DAY, SECOND
from clickloop.events import decode_event
from clickloop.settings import load_settings
from clickloop.state.layout import ingest_worker
from tests.support import processes
from tests.support.processes import Service
from tests.support.site import Reader, eventually

Settings = dict[str, str]
Job = Callable[[int], Cost]  # from the size of the work

DEERS = '[slots.feed]\npolicy = "deers"\n'
POSTED_AT_ONCE = 1_000
EVENTS = 5_000
REPEATS = 5
IDLE_SECONDS = 4


def run(bench: Bench) -> None:
    compileall.compile_dir(Path(clickloop.__file__).parent, quiet=1)  # as installing does
    commands = Commands(bench)
    commands.print_starts()
    commands.print_idling()
    commands.print_replays()
    commands.print_others()


class Commands:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._story = cache(story)
        self._catalogues: dict[int, Settings] = {}  # by size, as `load_items` left them
        self._deers = bench.folder / "deers.toml"
        self._deers.write_text(DEERS)

    def print_starts(self) -> None:
        print_head(f"Command, median of {REPEATS}", "Wall, s", "CPU, s")
        self._print_start("`--help`", "--help", "Commands:", {})
        for mode, settings in self._modes():
            with Service(self._folder(), "up", **settings) as up:
                up.play(*map(native, self._story(1_000, 1)))
            self._print_start(f"`status`, {mode}", "status", "1,000 counted", settings)

    def print_idling(self) -> None:
        print_head("`up`", "Until ready, s", "Start's CPU, s", "Idle, of one core", "Redis's share")
        for slots, config in ("bandit", {}), ("DEERS", {"config": str(self._deers)}):
            for mode, settings in self._modes():
                redis = self._bench.redis_pid if "redis" in settings else None
                started = time.perf_counter()
                with Service(self._folder(), "up", **settings | config) as up:
                    up.play(native(self._story(1, 1)[0]))
                    ready = time.perf_counter() - started
                    _wait_until_quiet(up)
                    start = cpu_seconds(up.process.pid)
                    with measured(up.process.pid, redis) as idle:
                        time.sleep(IDLE_SECONDS)
                shares = (f"{seconds / idle.wall:.1%}" for seconds in (idle.all_cpu, idle.redis))
                print_row(f"{slots}, {mode}", f"{ready:.1f}", f"{start:.1f}", *shares)

    def print_replays(self) -> None:
        _print_growth_head("`replay`, events")
        for name, export in EXPORTS.items():
            self._print_growth(name, EVENTS, partial(self.replay, export, self._embedded))
        plain = EXPORTS["Native"]
        self._print_growth("Native, to Kafka", EVENTS, partial(self.replay, plain, self._servers))
        for name in "Native", "Segment, lists":
            job = partial(self.replay_by_url, EXPORTS[name])
            self._print_growth(f"{name}, with `--url`, the API's CPU included", EVENTS, job)

    def print_others(self) -> None:
        _print_growth_head("Command")
        for name, small, job in (
            ("`run ingest`, Segment records", EVENTS, self.ingest),
            ("Embedded bandit, events from POST to lag 0", 10_000, self.post),
            ("The same with DEERS", 10_000, partial(self.post, config=str(self._deers))),
            ("`items load`, items", 10_000, self.load_items),
            ("`status`, items in the catalogue", 10_000, self.status),
            ("`items load`, to Kafka", 10_000, partial(self.load_items, is_on_kafka=True)),
            ("`status`, of that catalogue", 10_000, self.status),
            ("`replay --dry-run`, events", EVENTS, self.dry_run),
            ("`evaluate`, events", 1_000, self.evaluate),
            ("`experiment`, customers", 10_000, lambda size: experiment(customers=size)),
            ("`experiment`, runs", 20, lambda size: experiment(runs=size)),
            ("`experiment`, ads", 100, lambda size: experiment(ads=size)),
            ("`simulate ads`, customers", 1_000, partial(self.simulate, "ads")),
            ("`simulate shop`, visits", 100, partial(self.simulate, "shop")),
        ):
            self._print_growth(name, small, job)

    def replay(self, export: Export, deployment: Callable[[], Settings], size: int) -> Cost:
        settings = deployment()
        return self._replay(export, size, settings, settings)

    def replay_by_url(self, export: Export, size: int) -> Cost:
        settings = self._embedded()
        with Service(self._folder(), "run", "api", **settings) as api:
            with measured(api.process.pid) as serving:
                cost = self._replay(export, size, settings, {}, "--url", api.url)
            cost.cpu += serving.cpu
        return cost

    def ingest(self, size: int) -> Cost:
        """From the start of the process until it has forwarded a waiting topic."""
        settings, events = self._servers(), self._story(size, 9)
        topic = f"{settings['name']}-tracks"
        with closing(_reader(settings)) as reader:
            reader.deployment.log.create([Topic(topic, 4, DAY)])
            letters = [(n % 4, b"", msgspec.json.encode(segment(e))) for n, e in enumerate(events)]
            for start in range(0, size, POSTED_AT_ONCE):
                reader.deployment.log.append(topic, letters[start : start + POSTED_AT_ONCE])
            flags, started = ("--format", "segment", "--topic", topic), time.perf_counter()
            with Service(self._folder(), "run", "ingest", *flags, **settings) as ingest:
                worker = ingest_worker(topic)
                eventually(lambda: (each := reader.status().workers.get(worker)) and not each.lag)
                cost = Cost(time.perf_counter() - started, cpu_seconds(ingest.process.pid))
            _check(reader.status().workers[worker].events["forwarded"], size)
        return cost

    def post(self, size: int, **config: str) -> Cost:
        """The CPU of the API and the workers. There is no trainer, as it takes what time it has."""
        events = self._story(size, 1)
        bodies = [
            msgspec.json.encode([*map(native, events[start : start + POSTED_AT_ONCE])])
            for start in range(0, size, POSTED_AT_ONCE)
        ]
        settings, roles = self._embedded() | config, ["api", "bandit", *["deers"] * bool(config)]
        with ExitStack() as running:
            services = [
                running.enter_context(Service(self._folder(), "run", role, **settings))
                for role in roles
            ]
            api = services[0]
            with ExitStack() as clocks:
                costs = [clocks.enter_context(measured(each.process.pid)) for each in services]
                for body in bodies:
                    api.http.post("/v1/events", content=body).raise_for_status()
                api.settle()
            totals = [*map(sum, zip(*api.counts("feed").values(), strict=True))]
        kinds = Counter(event.type for event in events)
        _check(totals, [kinds["click"], kinds["impression"] - kinds["click"]])
        return Cost(costs[0].wall, sum(each.cpu for each in costs))

    def load_items(self, size: int, is_on_kafka: bool = False) -> Cost:
        settings = self._catalogues[size] = self._servers() if is_on_kafka else self._embedded()
        file = self._folder() / "items.csv"
        categories = {f"sku-{number}": f"range-{number % 97}" for number in range(size)}
        rows = (f"{item},{category},19.90\n" for item, category in categories.items())
        file.write_text("sku,category,value\n" + "".join(rows))
        cost, _ = _timed(f"Loaded {size:,} items", "items", "load", file, **settings)
        with closing(_reader(settings)) as reader:
            _check(reader.deployment.control.catalogue.categories("feed"), categories)
        return cost

    def status(self, size: int) -> Cost:
        return _timed("Lag     0", "status", **self._catalogues[size])[0]

    def dry_run(self, size: int) -> Cost:
        events = self._story(size, 1)
        kinds = Counter(event.type for event in events)
        click_rate = f"{kinds['click']:,} of {kinds['impression']:,} items shown"
        file = EXPORTS["Native"].save(events, self._folder())
        return _timed(click_rate, "replay", file, "--dry-run")[0]

    def evaluate(self, size: int) -> Cost:
        """Each click is on the least id of its list, so popularity must beat chance."""
        file = EXPORTS["Native"].save(self._story(size, 9), self._folder())
        cost, said = _timed('"rejected": 0', "evaluate", file, "--json")
        rankers = json.loads(said)["rankers"]
        _check(rankers["popularity"]["map"] > rankers["random"]["map"], True)
        return cost

    def simulate(self, scenario: str, size: int) -> Cost:
        """The simulator's own CPU, against an embedded `up` whose slots are bandits."""
        with Service(self._folder(), "up", **self._embedded()) as up:
            flags = "--rate", 0, "--delay", 0, "--seed", 1, "--slot", "feed", "--url", up.url
            cost, said = _timed(
                f"{size:,} customers", "simulate", scenario, "--customers", size, *flags
            )
            up.settle()
            shown = sum(map(sum, up.counts("feed").values()))
        _check(f"saw {shown:,} impressions" in said, True)
        return cost

    def _replay(
        self, export: Export, size: int, log: Settings, given: Settings, *flags: str
    ) -> Cost:
        events = self._story(size, export.longest)
        file = export.save(events, self._bench.folder)
        receipt = f"{size:,} events accepted, 0 ignored, 0 rejected"
        cost, _ = _timed(receipt, "replay", file, "--format", export.format, *flags, **given)
        file.unlink()
        with closing(_reader(log)) as reader:
            records = reader.records(reader.deployment.topics.events)
        published = (decode_event(each.value) for each in records)
        _check(
            sorted((each.ts / SECOND, each.type, each.user, each.items) for each in published),
            sorted((each.second, each.type, each.user, each.items) for each in events),
        )
        return cost

    def _print_start(self, name: str, command: str, expected: str, settings: Settings) -> None:
        costs = [_timed(expected, command, **settings)[0] for _ in range(REPEATS)]
        wall, cpu = median(each.wall for each in costs), median(each.cpu for each in costs)
        print_row(name, f"{wall:.2f}", f"{cpu:.2f}")

    def _print_growth(self, name: str, size: int, job: Job) -> None:
        size = self._bench.scaled(size)
        small, large = job(size), job(10 * size)
        times = (f"{cost.wall:.2f} / {cost.cpu:.2f}" for cost in (small, large))
        rate = f"{9 * size / more:,.0f}" if (more := large.cpu - small.cpu) > 0 else ""
        print_row(name, f"{size:,}", *times, f"{large.cpu / small.cpu:.1f}", rate)

    def _modes(self) -> Iterator[tuple[str, Settings]]:
        yield "embedded", self._embedded()
        yield "on Kafka", self._servers()

    def _servers(self) -> Settings:
        return self._bench.new_deployment()

    def _embedded(self) -> Settings:
        return {"data": str(self._folder())}

    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._bench.folder))


def experiment(customers: int = 10_000, runs: int = 1, ads: int = 9) -> Cost:
    rates = ",".join(f"{0.2 * (ad + 1) / ads:.4f}" for ad in range(ads))
    flags = "--customers", customers, "--runs", runs, "--rates", rates, "--seed", 1, "--json"
    cost, said = _timed("regret", "experiment", *flags)
    _check(round(sum(json.loads(said)["selections"])), customers)
    return cost


def _timed(expected: str, *arguments: object, **settings: str) -> tuple[Cost, str]:
    """What a command costs from start to exit, and its output, which must hold `expected`."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    said = processes.clickloop(*arguments, **settings).stdout
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if expected not in said:
        raise Disagreement(f"`{arguments[0]}` did not say {expected!r}, but {said!r}")
    return Cost(wall, sum(after[:2]) - sum(before[:2])), said


def _wait_until_quiet(up: Service) -> None:
    """Until every role has started, the trainer's import of torch included."""

    def is_quiet() -> bool:
        with measured(up.process.pid) as cost:
            time.sleep(0.5)
        return cost.cpu < 0.15 * cost.wall

    eventually(is_quiet, pause=0)


def _reader(settings: Settings) -> Reader:
    return Reader(load_settings(None, {}, **settings))


def _check(found: object, expected: object) -> None:
    if found != expected:
        raise Disagreement(f"expected {str(expected)[:200]}, found {str(found)[:200]}")


def _print_growth_head(title: str) -> None:
    sizes = "Wall / CPU, s", "At ten times the size"
    print_head(title, "Size", *sizes, "Growth of CPU", "More for each further CPU-second")
