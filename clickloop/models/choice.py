"""What a policy answers."""

from typing import NamedTuple


class Choice(NamedTuple):
    """Distinct items, top first."""

    indices: list[int]
    scores: list[float]
    propensities: list[float]  # the chance of that item at that position
