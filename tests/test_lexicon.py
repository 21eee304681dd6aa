"""Closed histories are stored with numbers for their items, and must come back as they were."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickloop.backends.store import Write
from clickloop.clock import DAY, MILLISECOND, SECOND
from clickloop.errors import Unavailable
from clickloop.models.history import History
from clickloop.models.history_code import expand, squeeze
from clickloop.state import layout, lexicon
from clickloop.state.lexicon import EDITION, Lexicon, opened
from tests.support.events import click, impression

NAMES = [f"item-{number}" for number in range(300)]
NUMBERS = {name: number for number, name in enumerate(NAMES)}
times = st.integers(0, 10**17) | st.integers(0, 10**13).map(lambda ts: ts * MILLISECOND)
units = st.sampled_from([1, MILLISECOND, SECOND])
entries = st.tuples(
    times, st.integers(-(10**9) - 1_000, 0), st.sampled_from(NAMES), st.integers(0, 2**16 - 1)
)
sequences = st.lists(entries, max_size=12, unique=True).map(sorted)


def history_of(*items):
    return History([], [(1_000 * n, 0, item, 0) for n, item in enumerate(items)])


class Shard:
    """A lexicon's table, written as the worker writes it."""

    def __init__(self, store):
        self.store, self.writer = store, Lexicon(store, "s", "feed")

    def edition(self):
        return self.store.get("s", {self.writer.table: [EDITION]})[self.writer.table][0]

    def commit(self, write):
        self.store.commit("s", self.store.heads(["s"])[0].revision, b"", write)

    def put(self, history, commit=True):
        write = Write()
        self.writer.follow(self.edition())
        stored = self.writer.shortened(history)
        self.writer.save(write)
        if commit:
            self.commit(write)
        return stored


@pytest.fixture
def shard(open_site, embedded):
    return Shard(open_site(workers=(), **embedded).deployment.store)


@given(sequences, sequences, units)
def test_any_history_comes_back_from_its_code(clicked, skipped, unit):
    def rounded(sequence):
        return sorted((ts // unit * unit, *rest) for ts, *rest in sequence)

    history = History(rounded(clicked), rounded(skipped))
    assert expand(squeeze(history, NUMBERS), NAMES) == history


def test_a_reader_follows_names_added_across_pages(shard):
    reader = Lexicon(shard.store, "s", "feed")
    for start in range(0, 300, 60):
        history = history_of(NAMES[0], *NAMES[start + 1 : start + 60])
        stored = shard.put(history)
        assert isinstance(stored, bytes)
        assert opened(stored, reader.follow(shard.edition())) == history


def test_numbers_given_out_anew_are_not_read_by_their_old_names(shard):
    reader = Lexicon(shard.store, "s", "feed")
    shard.put(history_of("a", "b"))
    lost = shard.edition()
    reader.follow(lost)
    shard.commit(Write(drop=[reader.table]))
    shard = Shard(shard.store)
    stored = shard.put(history_of("c", "d", "e"))
    assert opened(stored, reader.follow(shard.edition())).skipped_items == ["c", "d", "e"]
    with pytest.raises(Unavailable):
        reader.follow(lost)


def test_a_slower_thread_with_an_older_edition_costs_no_reading(shard, monkeypatch):
    reader, editions = Lexicon(shard.store, "s", "feed"), []
    for item in "ab":
        shard.put(history_of(item))
        editions.append(shard.edition())
        reader.follow(editions[-1])
    monkeypatch.setattr(shard.store, "get", None)
    assert [reader.follow(edition)[0] for edition in editions] == ["a", "a"]


def test_names_of_a_commit_that_failed_are_written_with_the_next(shard):
    shard.put(history_of("a"))
    shard.put(history_of("b"), commit=False)
    stored = shard.put(history_of("c", "b"))
    names = Lexicon(shard.store, "s", "feed").follow(shard.edition())
    assert opened(stored, names).skipped_items == ["c", "b"]


def test_past_the_limit_items_stay_spelt_out(shard, monkeypatch):
    monkeypatch.setattr(lexicon, "MOST_NAMES", 2)
    assert isinstance(shard.put(history_of("a", "b")), bytes)
    assert shard.put(history_of("a", "c")) == history_of("a", "c")


def test_a_closed_history_of_long_ids_is_small_and_reads_the_same(open_site, embedded, pass_time):
    site = open_site(**embedded)
    items = [f"{number:036}" for number in range(20)]
    site.play(*(impression(item, 60 * n) for n, item in enumerate(items)))
    site.play(*(click(item, 60 * n + 1) for n, item in enumerate(items[:10])))
    table = [("deers:0", layout.histories("feed"))]
    pass_time(8 * DAY)
    site.work_until(lambda: not any(site.deployment.store.sizes([("deers:0", layout.OPEN)])))
    (record,) = site.deployment.store.read(table)[0].values()
    assert len(record) <= 100
    assert site.history("u") == {"clicked": items[:10], "skipped": items[10:]}


def test_a_bots_history_is_read_right_from_its_large_ledger(open_site, embedded):
    site = open_site(**embedded)
    site.play(*(impression(f"i{n}", n) for n in range(1_000)), click("i3", 4))
    for _ in range(2):
        assert site.history("u") == {
            "clicked": ["i3"],
            "skipped": [f"i{n}" for n in range(990, 1_000)],
        }
    site.play(click("i999", 1_000))
    assert site.history("u")["clicked"] == ["i3", "i999"]
