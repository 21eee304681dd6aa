"""What a file would do if it were replayed, and what looks like a mistake."""

from collections import Counter
from collections.abc import Iterator

from xxhash import xxh3_64_intdigest

from clickloop import clock
from clickloop.events import DEFAULT_SLOT, Event
from clickloop.models.attribution import attribute
from clickloop.models.ledger import Ledger
from clickloop.models.rulebook import Edition, Rulebook
from clickloop.producers.log_file import Encoded, LogFile
from clickloop.settings import Settings

SAMPLE_BYTES = 24 * 1024 * 1024  # of events, as JSON, that are held to be attributed
NAMES_KEPT = 1_000_000  # of items, and of slots
_STEP = 10_000


class UserSample:
    """All the events of one user in `one_in`, which doubles whenever they outgrow the bound."""

    def __init__(self, user_events: int) -> None:
        self.one_in = 1
        self.events: dict[str, list[Event]] = {}
        self._bytes: Counter[str] = Counter()
        self._total = 0
        self._user_events = user_events

    def add(self, event: Event, size: int) -> None:
        if not self._takes(event.user):
            return
        own = self.events.setdefault(event.user, [])
        if len(own) <= self._user_events:  # one more than the workers would take shows the excess
            own.append(event)
            self._bytes[event.user] += size
            self._total += size
        while self._total > SAMPLE_BYTES:
            self.one_in *= 2
            for user in [each for each in self.events if not self._takes(each)]:
                del self.events[user]
                self._total -= self._bytes.pop(user)

    def _takes(self, user: str) -> bool:
        return self.one_in == 1 or xxh3_64_intdigest(user.encode()) % self.one_in == 0


class Credit:
    """What the workers' attribution makes of the sample. Impressions are of single items."""

    def __init__(self, sample: UserSample, settings: Settings) -> None:
        self.impressions = self.clicked = self.repeated = self.duplicates = self.crowded = 0
        self.outcomes: Counter[str] = Counter()  # by type
        self.misses: dict[str, Counter[str]] = {"click": Counter(), "order": Counter()}
        rulebook = Rulebook(Edition.of(settings))
        for events in sample.events.values():
            ledger = Ledger()
            changes = attribute(ledger, events, rulebook, settings.limits)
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
        self.sample = UserSample(settings.limits.user_events)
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
                self.sample.add(found.event, len(found.json))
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
