"""Read a slot's lift over its holdout from the counts by source."""

from collections import defaultdict
from collections.abc import Sequence

from clickloop.models.buckets import HOURS
from clickloop.models.lift import Lift, measure_lift
from clickloop.state.checkpoint import Checkpoint
from clickloop.state.deployment import Deployment
from clickloop.state.layout import FAILURES, worker_shard

_HOLDOUT = b"holdout"


def read_lift(
    deployment: Deployment, slot: str, checkpoints: Sequence[Checkpoint | None]
) -> Lift | None:
    """Over the kept hours in which the holdout had traffic, so that both saw the same times."""
    series = deployment.series(slot)
    partitions = {
        n: each.slots[slot] for n, each in enumerate(checkpoints) if each and slot in each.slots
    }
    newest = max((each.newest.get(series.meaning, 0) for each in partitions.values()), default=0)
    places = [(partition, hour) for partition in partitions for hour in HOURS.buckets(newest)]
    tables = deployment.store.read(
        [(worker_shard("bandit", n), series.sources(h)) for n, h in places]
    )
    held = list(zip(places, tables, strict=True))
    compared = {hour for (_, hour), table in held if any(_HOLDOUT in field for field in table)}

    policy: defaultdict[tuple[int, bytes], list[int]] = defaultdict(lambda: [0, 0])
    holdout = policy.copy()
    for (partition, hour), table in held:
        for field, count in table.items() if hour in compared else ():
            _, source, group = field.split(b":")
            side = holdout if source == _HOLDOUT else policy
            side[partition, group][field.startswith(FAILURES)] += int(count)
    return measure_lift(policy.values(), holdout.values(), deployment.settings.slot(slot).price)
