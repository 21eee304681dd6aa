"""Read users' clicked and skipped sequences."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from clickloop.backends.store import Found, Wanted
from clickloop.models.history import History, Showing
from clickloop.state import layout
from clickloop.state.checkpoint import decode_checkpoint
from clickloop.state.deployment import Deployment
from clickloop.state.lexicon import EDITION, opened
from clickloop.state.records import unpack_history, unpack_ledger

Subject = tuple[str, str]  # slot, user
_LARGE_LEDGER_BYTES = 20_000


def read_histories(deployment: Deployment, subjects: Sequence[Subject]) -> list[History]:
    """Each user's closed history in that DEERS slot, with their open events added."""
    reading = Reading(deployment, subjects)
    reading.hide_erased()
    return reading.histories(deployment.store.get_each(reading.asks))


class Reading:
    """The steps of `read_histories`, for a caller that asks the store in its own way."""

    def __init__(self, deployment: Deployment, subjects: Sequence[Subject]) -> None:
        self._deployment = deployment
        self._subjects = subjects
        self._hidden: set[bytes] = set()
        self._groups: defaultdict[tuple[str, str], dict[str, bytes]] = defaultdict(dict)
        for slot, user in subjects:
            shard = layout.worker_shard("deers", deployment.home(user))
            self._groups[shard, slot][user] = layout.user_key(user)
        self.asks: list[tuple[str, Wanted]] = []
        for (shard, slot), by_user in self._groups.items():
            keys, lexicon = list(by_user.values()), layout.lexicon(slot)
            wanted = {layout.OPEN: keys, layout.histories(slot): keys, lexicon: [EDITION]}
            self.asks.append((shard, wanted))

    def hide_erased(self) -> None:
        """It asks the store only about users who were ever erased."""
        for (shard, _), by_user in self._groups.items():
            self._hidden |= _awaiting_erasure(self._deployment, shard, list(by_user.values()))

    def is_enough(self, stored: list[Found]) -> bool:
        """Whether the replies to `asks` give the histories without another word with the store.

        If so, none of the users was ever erased, and `hide_erased` may be left out.
        """
        erased, lexicons = self._deployment.control.erased, self._deployment.lexicons
        return all(
            erased.keys().isdisjoint(by_user.values())
            and lexicons[shard, slot].has_followed(*found[layout.lexicon(slot)])
            for ((shard, slot), by_user), found in zip(self._groups.items(), stored, strict=True)
        )

    def histories(self, stored: list[Found]) -> list[History]:
        deployment, histories = self._deployment, {}
        for ((shard, slot), by_user), found in zip(self._groups.items(), stored, strict=True):
            ledgers, records, (edition,) = found.values()
            names = deployment.lexicons[shard, slot].follow(edition)
            length = deployment.settings.slot(slot).deers.history_length
            reset_at = deployment.control.resets.get(slot, 0)
            for (user, key), ledger, record in zip(by_user.items(), ledgers, records, strict=True):
                if key in self._hidden:
                    ledger = record = None
                history = opened(unpack_history(record).history, names) if record else History()
                if ledger:
                    showings = _open_showings(ledger, slot, reset_at, length)
                    history = history.extended(showings, length)
                histories[slot, user] = history
        return [histories[subject] for subject in self._subjects]


def read_lexicons(deployment: Deployment, slot: str) -> None:
    """Ahead of the first request, which could not wait for those of a large catalogue."""
    for home in range(deployment.control.homes):
        shard = layout.worker_shard("deers", home)
        lexicon = deployment.lexicons[shard, slot]
        lexicon.follow(deployment.store.get(shard, {lexicon.table: [EDITION]})[lexicon.table][0])


def _open_showings(ledger: bytes, slot: str, reset_at: int, length: int) -> list[Showing]:
    if len(ledger) > _LARGE_LEDGER_BYTES:
        return _telling_showings(ledger, slot, reset_at, length)
    return unpack_ledger(ledger).in_slot(slot, reset_at)


@lru_cache(maxsize=16)
def _telling_showings(ledger: bytes, slot: str, reset_at: int, length: int) -> list[Showing]:
    """Those that reach the history. A bot's ledger is slow to unpack, but once full it stays so."""
    showings = unpack_ledger(ledger).in_slot(slot, reset_at)
    history = History().extended(showings, length)
    told = {(entry[0], entry[3]) for entry in history.clicked + history.skipped}
    return [showing for showing in showings if (showing.ts, showing.tag) in told]


def _awaiting_erasure(deployment: Deployment, shard: str, keys: list[bytes]) -> set[bytes]:
    """Erased users whose records the worker has not deleted yet, or that a rollback restored."""
    control = deployment.control
    if control.erased.keys().isdisjoint(keys):
        return set()
    checkpoint = decode_checkpoint(deployment.store.heads([shard])[0].state)
    done = checkpoint.next_erasure if checkpoint else 0
    return {key for key in keys if control.erased_since(key, done)}
