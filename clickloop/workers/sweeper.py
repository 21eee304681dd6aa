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
        share = (horizon - self._swept_at) / self._period
        if share * _STEPS < 1:
            return {}
        share, self._swept_at = share if self._swept_at else 0, horizon
        (size,) = self._store.sizes([self._address])
        if not size:
            return {}
        count = min(max(round(size * share), _LEAST), _MOST)
        self._cursor, fields = self._store.scan(*self._address, self._cursor, count)
        return {key: packed for key, packed in fields.items() if unpack_due(packed).due < horizon}
