"""Trackers fire again when a list is redrawn. Such a repeat is not another impression."""

from collections.abc import Iterable, Iterator

from clickloop.models.history import Showing


def repeats(
    new: Showing, others: Iterable[Showing], lateness: int
) -> Iterator[tuple[Showing, set[str]]]:
    """Each showing, `new` or a later one, that repeats items of another, with those items.

    A repeat is judged against all that the other was sent with, its own repeats too, so the
    result does not depend on the order of arrival.
    """
    for other in others:
        alike = other.merge_within and (other.slot, other.decision) == (new.slot, new.decision)
        if not alike or other is new or abs(other.arrived - new.arrived) > lateness:
            continue
        first, second = sorted((other, new), key=lambda showing: (showing.ts, showing.key))
        if second.ts - first.ts <= second.merge_within and (
            items := {*first.items, *first.repeats}.intersection(second.items)
        ):
            yield second, items
