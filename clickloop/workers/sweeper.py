"""Find the per-user records that have run out, a little at a time.

Records expire by the partition's horizon, never by the store's own clock: after an outage, a
time-to-live would have dropped impressions whose clicks still wait in the log.
"""

from clickloop.backends.store import Fields, Store
from clickloop.state.records import unpack_due

_STEPS = 120  # to a pass
_LEAST, _MOST = 1_000, 20_000  # fields to a step


class Sweeper:
    """Passes over one table about once in each `period` of the horizon's advance."""

    def __init__(self, store: Store, shard: str, table: str, period: int) -> None:
        self._store = store
        self._address = shard, table
        self._period = max(period, 1)
        self._cursor = b""
        self._swept_at = 0

    def step(self, horizon: int) -> Fields:
        """The records found due before the horizon."""
        if (horizon - self._swept_at) * _STEPS < self._period:
            return {}
        share = min((horizon - self._swept_at) / self._period, 1) if self._swept_at else 0
        (size,) = self._store.sizes([self._address])
        owed = round(size * share)
        count = min(max(owed, _LEAST), _MOST)
        # What one step cannot hold is left for the next tick, or a busy partition would only grow.
        self._swept_at = horizon - (self._period * (owed - count) // size if owed > count else 0)
        if not size:
            return {}
        self._cursor, fields = self._store.scan(*self._address, self._cursor, count)
        return {key: packed for key, packed in fields.items() if unpack_due(packed).due < horizon}
