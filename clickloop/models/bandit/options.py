"""The `[slots.NAME.bandit]` settings table."""

from typing import Annotated

from msgspec import Meta, Struct

Share = Annotated[float, Meta(ge=0, le=1)]


class BanditOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """How a slot's bandit chooses. None of these changes what is counted."""

    textbook: bool = False
    """Draw from Beta(successes + 1, failures + 1) on lifetime counts: no pooled prior, and no
    regard for outcome delays or changing rates."""

    floor: Share = 0.0
    """The least share of each position that every item gets. Where the items are too many for
    that, they share it evenly."""

    recheck: Share = 0.01
    """The share of answers that a settled slot spends on its losers, so that one whose rate has
    risen is found again. The textbook rule does not recheck."""
