from clickloop.backends.sqlite_store import SqliteStore
from clickloop.backends.store import Write
from clickloop.clock import HOUR
from clickloop.state.records import Expiring, pack
from clickloop.workers import sweeper
from clickloop.workers.sweeper import Sweeper


def test_a_table_too_large_for_one_step_is_still_passed_over_in_its_period(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeper, "_LEAST", 1)
    monkeypatch.setattr(sweeper, "_MOST", 10)
    store, write = SqliteStore(tmp_path / "store"), Write()
    write.put["t"] = {b"%03d" % n: pack(Expiring(n % 2 * 100 * HOUR)) for n in range(100)}
    store.commit("s", b"", b"", write)
    sweep = Sweeper(store, "s", "t", period=HOUR)
    found = sweep.step(HOUR)
    for _ in range(10):
        found |= sweep.step(2 * HOUR)
    assert sorted(map(int, found)) == [*range(0, 100, 2)]
    assert [sweep.step(2 * HOUR) for _ in range(3)] == [{}] * 3
