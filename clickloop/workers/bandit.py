"""The bandit worker: every slot's successes and failures, and the items seen in it."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from clickloop.clock import MINUTE
from clickloop.events import DEFAULT_SLOT, Event
from clickloop.models.attribution import Changes
from clickloop.models.buckets import HOURS, TIERS, USER_GROUPS
from clickloop.models.rulebook import meaning
from clickloop.models.tally import Cohort, Tally, tally
from clickloop.state import layout
from clickloop.state.checkpoint import Checkpoint, SlotState
from clickloop.state.deployment import Deployment
from clickloop.state.layout import FAILURES, SUCCESSES, Series, Worker
from clickloop.state.touches import note_touches
from clickloop.workers.role import Refuse, Turn

_ITEMS = attrgetter("items")


class BanditRole:
    name: Worker = "bandit"
    keeps_histories = False

    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._settings = deployment.settings

    def admit(self, turn: Turn, events: list[Event], refuse: Refuse) -> list[Event]:
        """Refuse impressions in a slot too many, or of an item too many."""
        by_slot: defaultdict[str, list[Event]] = defaultdict(list)
        resets = self._deployment.control.resets
        for event in events:
            # Before its slot's reset, an impression is only there for outcomes to be matched with.
            if event.type == "impression" and event.arrived > resets.get(event.slot or "", 0):
                by_slot[event.slot or DEFAULT_SLOT].append(event)
        refused: set[int] = set()
        for slot in [slot for slot in by_slot if not self._has_room_for(turn.checkpoint, slot)]:
            for event in by_slot.pop(slot):
                refused.add(id(event))
                refuse(event, f"more than {self._settings.limits.slots} slots without settings")

        for slot, impressions in by_slot.items():
            for event in self._past_item_limit(turn, slot, impressions):
                refused.add(id(event))
                refuse(event, f"the slot has more than {self._settings.limits.items} items")
            for event in impressions:
                if event.categories and id(event) not in refused:
                    known = turn.write.put[layout.categories(slot)]
                    known |= {item.encode(): c.encode() for item, c in event.categories.items()}
                    turn.touched[slot].update(event.categories)
        return [event for event in events if id(event) not in refused] if refused else events

    def absorb(self, turn: Turn, changes: Iterator[tuple[bytes, Changes]]) -> None:
        control, rebuild = self._deployment.control, turn.checkpoint.rebuild
        groups = -(-USER_GROUPS // control.homes)  # of this partition
        grouped = ((key[0] % groups, each) for key, each in changes)
        tallies = tally(grouped, control.rulebook)
        # Newest first, so that no bucket is written in the turn that drops it.
        for cohort in sorted(tallies, key=lambda cohort: -cohort.minute):
            if rebuild is None or cohort.slot in rebuild.slots:
                rules = control.rulebook.rules(cohort.slot, cohort.edition)
                _count(turn, Series(cohort.slot, meaning(rules)), cohort, tallies[cohort])
        note_touches(turn.checkpoint, turn.write, turn.token, turn.touched)

    def clear(self, turn: Turn, slot: str) -> None:
        drop = turn.write.drop
        drop += layout.shown(slot), layout.categories(slot)
        for name, newest in turn.checkpoint.slots.get(slot, SlotState()).newest.items():
            series = Series(slot, name)
            drop += series.counts, series.delays, series.buckets
            drop += map(series.sources, HOURS.buckets(newest))
            drop += (series.bucket(t.name, number) for t in TIERS for number in t.buckets(newest))

    def user_tables(self, checkpoint: Checkpoint) -> list[str]:
        return []

    def _has_room_for(self, checkpoint: Checkpoint, slot: str) -> bool:
        if slot not in checkpoint.slots:
            configured = self._settings.slots
            crowd = sum(each not in configured for each in checkpoint.slots)
            if slot not in configured and crowd >= self._settings.limits.slots:
                return False
            checkpoint.slots[slot] = SlotState()
        return True

    def _past_item_limit(self, turn: Turn, slot: str, impressions: list[Event]) -> list[Event]:
        state, table = turn.checkpoint.slots[slot], layout.shown(slot)
        limit, coming = self._settings.limits.items, sum(map(len, map(_ITEMS, impressions)))
        size = state.most_items
        if size is None or size + coming > limit:
            (size,) = self._deployment.store.sizes([(turn.shard, table)])
        state.most_items, room = size + coming, limit - size
        if room >= coming:
            return []
        items = list({item for event in impressions for item in event.items})
        stored = self._deployment.store.get(turn.shard, {table: [i.encode() for i in items]})
        known = {item for item, shown in zip(items, stored[table], strict=True) if shown}
        past = []
        for event in impressions:
            new = set(event.items) - known
            if new and len(new) > room:
                past.append(event)
            else:
                known |= new
                room -= len(new)
        return past


def _count(turn: Turn, series: Series, cohort: Cohort, counts: Tally) -> None:
    write, start = turn.write, cohort.minute * MINUTE
    newest = _advance(turn, series, start)
    failures = counts.failures()
    fields = {FAILURES + item.encode(): n for item, n in failures.items() if n}
    fields |= {SUCCESSES + item.encode(): n for item, n in counts.successes.items() if n}

    turn.touched[series.slot].update(failures, counts.successes)
    write.add[series.counts].update(fields)
    for tier in TIERS:
        if (number := start // tier.width) in tier.buckets(newest):
            write.add[series.bucket(tier.name, number)].update(fields)
            write.put[series.buckets][f"{tier.name}:{number}".encode()] = turn.token.encode()
    if (hour := start // HOURS.width) in HOURS.buckets(newest):
        for (source, group, succeeded), n in counts.by_source.items():
            field = (SUCCESSES if succeeded else FAILURES) + f"{source}:{group}".encode()
            write.add[series.sources(hour)][field] += n
    if delays := {b"%d" % number: n for number, n in counts.delays.items() if n}:
        write.add[series.delays].update(delays)
    if counts.shown:
        shown = write.at_least[layout.shown(series.slot)]
        for item in set(counts.shown):
            shown.setdefault(item.encode(), cohort.minute)


def _advance(turn: Turn, series: Series, time: int) -> int:
    """Note the series' newest impression time, and drop the buckets that it pushes out."""
    state = turn.checkpoint.slots.setdefault(series.slot, SlotState())
    before = state.newest.setdefault(series.meaning, time)
    if time <= before:
        return before
    state.newest[series.meaning] = time
    for tier in TIERS:
        kept = tier.buckets(time)
        for number in tier.buckets(before):
            if number >= kept.start:
                break
            turn.write.drop.append(series.bucket(tier.name, number))
            turn.write.delete[series.buckets].append(f"{tier.name}:{number}".encode())
            if tier is HOURS:
                turn.write.drop.append(series.sources(number))
    return time
