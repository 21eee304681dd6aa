"""Bring a batch of events to their users' ledgers: one bulk read, then pure Python."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import attrgetter

from clickloop.events import Event
from clickloop.models.attribution import Changes, attribute, remember_keys
from clickloop.models.ledger import Ledger
from clickloop.state.control import Erased
from clickloop.state.deployment import Deployment
from clickloop.state.layout import OPEN, user_key
from clickloop.state.records import pack, unpack_ledger
from clickloop.workers.partition import Fates
from clickloop.workers.role import Refuse, Role, Turn

Users = Iterable[tuple[bytes, Ledger, list[Event]]]  # each one's key, ledger and new events


class Join:
    """Adds to one turn, and keeps the tallies that become metrics once it is committed."""

    def __init__(self, deployment: Deployment, role: Role, turn: Turn) -> None:
        self.fates: Fates = Counter()
        self.unmatched: Counter[str] = Counter()
        self._deployment = deployment
        self._role = role
        self._turn = turn
        self._over_limit: list[Event] = []

    def add(self, events: list[Event], refuse: Refuse) -> None:
        by_user: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            by_user[event.user].append(event)
        keys = list(map(user_key, by_user))
        for event_type, count in Counter(map(attrgetter("type"), events)).items():
            self.fates[event_type, "counted"] += count
        self._join(zip(keys, self._load(keys), by_user.values(), strict=True))
        for event in self._over_limit:
            self.fates[event.type, "counted"] -= 1
            refuse(event, "the user has more open events than the limits allow")

    def close(self, due: dict[bytes, bytes]) -> None:
        """Close what has run out in these packed ledgers."""
        self._join((key, unpack_ledger(packed), []) for key, packed in due.items())

    def erase(self, erasures: list[Erased]) -> None:
        until = {erasure.user_key: erasure.until for erasure in erasures}
        keys = list(until)
        for key, ledger in zip(keys, self._load(keys), strict=True):
            ledger.forget(until[key])
            self._save(key, ledger)
        for table in self._role.user_tables(self._turn.checkpoint):
            self._turn.write.delete[table] += keys

    def _join(self, users: Users) -> None:
        self._role.absorb(self._turn, self._attributed(users))

    def _attributed(self, users: Users) -> Iterator[tuple[bytes, Changes]]:
        """One user at a time: a batch's ledgers together would not fit the processor's cache."""
        control, limits = self._deployment.control, self._deployment.settings.limits
        rulebook, erased, horizon = control.rulebook, control.erased, self._turn.checkpoint.horizon
        for key, ledger, events in users:
            erasures = erased[key].times if key in erased else ()
            if erasures and self._role.keeps_histories:
                events = self._since_erasure(ledger, events, erasures[-1])
            changes = attribute(ledger, events, rulebook, limits, horizon, erasures)
            yield key, changes
            if changes.unmatched or changes.duplicates or changes.over_limit:
                self.unmatched.update(changes.unmatched)
                self._refate(changes.duplicates, "duplicate")
                self._over_limit += changes.over_limit
                if len(changes.over_limit) == len(events) > 0 and not changes.closed:
                    continue  # a bot's ledger is large, and has not changed
            self._save(key, ledger)

    def _since_erasure(self, ledger: Ledger, events: list[Event], until: int) -> list[Event]:
        erased = [event for event in events if event.arrived <= until]
        remember_keys(ledger, erased, self._deployment.control.rulebook)
        self._refate(erased, "erased")
        return [event for event in events if event.arrived > until]

    def _refate(self, events: list[Event], fate: str) -> None:
        for event in events:
            self.fates[event.type, "counted"] -= 1
            self.fates[event.type, fate] += 1

    def _load(self, keys: list[bytes]) -> Iterable[Ledger]:
        packed = self._deployment.store.get(self._turn.shard, {OPEN: keys})[OPEN] if keys else []
        return map(unpack_ledger, packed)

    def _save(self, key: bytes, ledger: Ledger) -> None:
        if ledger.showings or ledger.outcomes:
            self._turn.write.put[OPEN][key] = pack(ledger)
        else:
            self._turn.write.delete[OPEN].append(key)
