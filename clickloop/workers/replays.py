"""Take in each event of a replayed file once, however often and however late it is sent."""

from clickloop.backends.store import Store
from clickloop.events import Event
from clickloop.state.layout import REPLAYS, REPLAYS_IN_REBUILD
from clickloop.state.replays import content_of
from clickloop.workers.role import Turn


def first_sendings(
    store: Store, turn: Turn, events: list[Event]
) -> tuple[list[Event], list[Event]]:
    """The events to go on with, and those to drop.

    An event whose predecessor is missing is dropped too: the send that lost the one has failed,
    so both will come again. Where the log itself has lost records, each chain may skip once.
    """
    names = list({event.replay.name for event in events if event.replay})
    if not names:
        return events, []
    rebuild = turn.checkpoint.rebuild
    table = REPLAYS_IN_REBUILD if rebuild else REPLAYS
    lost = rebuild.start if rebuild else turn.checkpoint.missed
    fields = [*names, *(f"lost:{name}" for name in names)]
    stored = store.get(turn.shard, {table: [field.encode() for field in fields]})[table]
    marks = {field: int(mark or -1) for field, mark in zip(fields, stored, strict=True)}
    taken, dropped = [], []
    for event in events:
        if event.replay:
            name, number, previous = event.replay
            may_skip = lost > max(marks[f"lost:{name}"], 0)
            if number <= marks[name] or (previous > marks[name] and not may_skip):
                dropped.append(event)
                continue
            marks[name], marks[f"lost:{name}"], marks[content_of(name)] = number, lost, 1
        taken.append(event)
    turn.write.put[table] |= {field.encode(): b"%d" % mark for field, mark in marks.items()}
    return taken, dropped
