"""What the bandit is told about a slot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Numbers = NDArray[np.number[Any]]


class BucketCounts(NamedTuple):
    """The impressions of one time bucket, for the items that had any."""

    indices: Indices
    successes: Numbers
    failures: Numbers


@dataclass(frozen=True)
class Evidence:
    """A slot's counts, summed over partitions.

    An item keeps its index from one reading to the next, and new items are appended.
    """

    successes: Numbers
    failures: Numbers

    buckets: Mapping[str, Mapping[int, BucketCounts]] = field(default_factory=dict)
    """By tier name and bucket number. They may lag the lifetime counts by a few seconds. Pass the
    same object until they are read again: what is derived from it is then reused."""

    delays: Mapping[int, int] | Sequence[int] = ()
    """Successes by the `delay_bin` of their time since the impression."""

    newest: int = 0
    """The time of the slot's newest impression."""

    now: int = 0
    """The arrival time up to which the workers have consumed."""

    values: Floats | None = None
    """The worth of a success, by item; NaN where it is not known."""
