"""The shape of the counts that are kept by impression time, by source and by outcome delay."""

from typing import Literal, NamedTuple

from clickloop.clock import HOUR, MINUTE, SECOND

Source = Literal["bandit", "deers", "fallback", "holdout"]

# Counts by source are kept for at least so many disjoint groups of users. How much the groups
# differ shows how far one user's impressions go together, which an interval has to allow for.
USER_GROUPS = 24


class Tier(NamedTuple):
    """Buckets of one width. Bucket n holds the impressions of [n * width, (n + 1) * width)."""

    name: str
    width: int
    kept: int

    def buckets(self, newest: int) -> range:
        """The buckets that are kept once an impression of time `newest` has been counted."""
        last = newest // self.width
        return range(last - self.kept + 1, last + 1)


MINUTES = Tier("minute", MINUTE, 120)
HOURS = Tier("hour", HOUR, 8 * 24)
TIERS = (MINUTES, HOURS)  # every impression is counted once in each


def delay_bin(delay: int) -> int:
    """Bin 0 holds delays under a second, and bin n those from 2**(n - 1) up to 2**n seconds."""
    return (max(delay, 0) // SECOND).bit_length()
