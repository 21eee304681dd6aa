"""Bring a batch of events to their users' ledgers: one bulk read, then pure Python."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from clickloop.events import Event
from clickloop.models.attribution import Changes, attribute, remember_keys
from clickloop.models.ledger import Ledger
from clickloop.state.control import Erased
from clickloop.state.deployment import Deployment
from clickloop.state.layout import OPEN, user_key
from clickloop.state.records import pack, unpack_ledger
from clickloop.workers.partition import Fates
from clickloop.workers.role import Refuse, Role, Turn


class Join:
    """Adds to one turn, and keeps the tallies that become metrics once it is committed."""

    def __init__(self, deployment: Deployment, role: Role, turn: Turn) -> None:
        self.fates: Fates = Counter()
        self.unmatched: Counter[str] = Counter()
        self._deployment = deployment
        self._role = role
        self._turn = turn

    def add(self, events: list[Event], refuse: Refuse) -> None:
        by_user: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            by_user[event.user].append(event)
        keys = [user_key(user) for user in by_user]
        changes = {
            key: self._attribute(key, ledger, own)
            for (key, ledger), own in zip(self._load(keys), by_user.values(), strict=True)
        }
        self._role.absorb(self._turn, changes)

        self.fates.update((event.type, "counted") for event in events)
        for change in changes.values():
            if change.duplicates:
                self._refate(change.duplicates, "duplicate")
            for event in change.over_limit:
                self.fates[event.type, "counted"] -= 1
                refuse(event, "the user has more open events than the limits allow")

    def close(self, due: dict[bytes, bytes]) -> None:
        """Close what has run out in these packed ledgers."""
        changes = {key: self._attribute(key, unpack_ledger(due[key]), []) for key in due}
        self._role.absorb(self._turn, changes)

    def erase(self, erasures: list[Erased]) -> None:
        until = {erasure.user_key: erasure.until for erasure in erasures}
        keys = list(until)
        for key, ledger in self._load(keys):
            ledger.forget(until[key])
            self._save(key, ledger)
        for table in self._role.user_tables(self._turn.checkpoint):
            self._turn.write.delete[table] += keys

    def _attribute(self, key: bytes, ledger: Ledger, events: list[Event]) -> Changes:
        control = self._deployment.control
        erasures = control.erased[key].times if key in control.erased else ()
        if erasures and self._role.keeps_histories:
            erased = [event for event in events if event.arrived <= erasures[-1]]
            events = [event for event in events if event.arrived > erasures[-1]]
            remember_keys(ledger, erased, control.rulebook)
            self._refate(erased, "erased")
        limits, horizon = self._deployment.settings.limits, self._turn.checkpoint.horizon
        changes = attribute(ledger, events, control.rulebook, limits, horizon, erasures)
        if changes.unmatched:
            self.unmatched.update(changes.unmatched)
        if not events or changes.closed or len(changes.over_limit) < len(events):
            self._save(key, ledger)
        return changes

    def _refate(self, events: list[Event], fate: str) -> None:
        for event in events:
            self.fates[event.type, "counted"] -= 1
            self.fates[event.type, fate] += 1

    def _load(self, keys: list[bytes]) -> Iterable[tuple[bytes, Ledger]]:
        packed = self._deployment.store.get(self._turn.shard, {OPEN: keys})[OPEN] if keys else []
        return zip(keys, map(unpack_ledger, packed), strict=True)

    def _save(self, key: bytes, ledger: Ledger) -> None:
        if ledger:
            self._turn.write.put[OPEN][key] = pack(ledger)
        else:
            self._turn.write.delete[OPEN].append(key)
