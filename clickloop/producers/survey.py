"""What a file would do if it were replayed, and what looks like a mistake."""

from collections import Counter
from collections.abc import Iterator

from clickloop import clock
from clickloop.events import DEFAULT_SLOT, Event
from clickloop.models.attribution import attribute
from clickloop.models.ledger import Ledger
from clickloop.models.rulebook import Edition, Rulebook
from clickloop.producers.log_file import Encoded, LogFile
from clickloop.producers.user_sample import UserSample
from clickloop.settings import Settings

SAMPLE_BYTES = 24 * 1024 * 1024  # of events, as JSON, that are held to be attributed
NAMES_KEPT = 1_000_000  # of items, and of slots
_STEP = 10_000


class Credit:
    """What the workers' attribution makes of the sample. Impressions are of single items."""

    def __init__(self, sample: UserSample, settings: Settings) -> None:
        self.impressions = self.clicked = self.repeated = self.duplicates = self.crowded = 0
        self.outcomes: Counter[str] = Counter()  # by type
        self.misses: dict[str, Counter[str]] = {"click": Counter(), "order": Counter()}
        rulebook = Rulebook(Edition.of(settings))
        for own in sample.users.values():
            ledger = Ledger()
            changes = attribute(ledger, (each.event for each in own), rulebook, settings.limits)
            self.duplicates += len(changes.duplicates)
            self.crowded += bool(changes.over_limit)
            for showing in ledger.showings:
                self.impressions += len(showing.items)
                self.clicked += len(showing.feedback)
                self.repeated += len(showing.repeats)
            for outcome in ledger.outcomes:
                kind = "order" if outcome.is_order else "click"
                self.outcomes[kind] += 1
                if outcome.miss:
                    self.misses[kind][outcome.miss] += 1


class Survey:
    """Counts are of the whole file. Users and `credit()` are of the sample."""

    def __init__(self, file: LogFile, settings: Settings) -> None:
        self.file = file
        self.events: Counter[str] = Counter()  # by type
        self.slots: Counter[str] = Counter()  # items shown in each
        self.items: set[str] = set()
        self.described = self.untimed = 0
        self.span: tuple[int, int] | None = None
        # One event more than the workers would take of a user shows the excess.
        self.sample = UserSample(SAMPLE_BYTES, settings.limits.user_events + 1)
        self._settings = settings

    def run(self) -> Iterator[None]:
        """Yields now and then, for a progress bar."""
        now = clock.now()
        for count, found in enumerate(self.file):
            if isinstance(found, Encoded):
                self._count(found.event)
                # As on the topic, events without a time follow one another closely.
                found.event.stamp("file", count, max(now, found.event.ts), now + count)
                found.event.arrived = now
                self.sample.add(found)
            else:
                self.described += 1
            if count % _STEP == 0:
                yield

    def credit(self) -> Credit:
        return Credit(self.sample, self._settings)

    def _count(self, event: Event) -> None:
        self.events[event.type] += 1
        if len(self.items) < NAMES_KEPT:
            self.items.update(event.items)
        slot = event.slot or DEFAULT_SLOT
        if event.type == "impression" and (slot in self.slots or len(self.slots) < NAMES_KEPT):
            self.slots[slot] += len(event.items)
        if event.ts:
            first, last = self.span or (event.ts, event.ts)
            self.span = min(first, event.ts), max(last, event.ts)
        else:
            self.untimed += 1
