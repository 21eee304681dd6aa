"""Take in each event of a replayed file once, however often and however late it is sent."""

from clickloop.backends.store import Store
from clickloop.events import Event
from clickloop.state.layout import REPLAYS, REPLAYS_IN_REBUILD
from clickloop.state.replays import first_seen
from clickloop.workers.role import Turn


def first_sendings(
    store: Store, turn: Turn, events: list[Event]
) -> tuple[list[Event], list[Event]]:
    """The events to go on with, and those to drop.

    An event whose predecessor is missing is dropped too: the send that lost the one has failed,
    so both will come again. Where the log itself has lost records, there is no waiting for them.
    """
    names = list({event.replay.name.encode() for event in events if event.replay})
    if not names:
        return events, []
    table = REPLAYS_IN_REBUILD if turn.checkpoint.rebuild else REPLAYS
    stored = store.get(turn.shard, {table: names})[table]
    marks = {name.decode(): int(mark or -1) for name, mark in zip(names, stored, strict=True)}
    has_holes = turn.checkpoint.missed or turn.checkpoint.rebuild
    taken, dropped = [], []
    for event in events:
        if event.replay:
            name, number, previous = event.replay
            if number <= marks[name] or (previous > marks[name] and not has_holes):
                dropped.append(event)
                continue
            if marks[name] < 0:
                turn.write.at_least[table][first_seen(name).encode()] = -event.arrived
            marks[name] = number
        taken.append(event)
    turn.write.put[table] |= {name.encode(): b"%d" % mark for name, mark in marks.items()}
    return taken, dropped
