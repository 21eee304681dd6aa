"""One named installation: its log, its store and its control topic, opened together."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from murmurhash2 import murmurhash2

from clickloop.backends.log import Log, Topic
from clickloop.backends.sqlite_log import SqliteLog
from clickloop.backends.sqlite_store import SqliteStore
from clickloop.backends.store import Store
from clickloop.clock import DAY
from clickloop.models.rulebook import Edition, meaning
from clickloop.settings import Settings
from clickloop.state.control import Control, Founding, NewRules
from clickloop.state.layout import Series, Topics, Worker, ingest_worker
from clickloop.state.lexicon import Lexicons

logger = logging.getLogger(__name__)

DEAD_LETTER_RETENTION = 14 * DAY
_KAFKA_SEED = 0x9747B28C


class Deployment:
    """Makes whatever is missing and clears nothing. Raises `Unavailable` or `BadInput`."""

    def __init__(self, settings: Settings, with_items: bool = True) -> None:
        self.settings = settings
        self.topics = Topics.of(settings.name)
        self.log, self.store = _backends(settings)
        self.lexicons = Lexicons(self.store)
        try:
            self._create_topics()
            self.control = Control(self.log, self.topics.control, settings, with_items)
            self.control.refresh()
            if not self.control.homes:
                self.control.append([Founding(self.log.identify(self.topics.events).partitions)])
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.log.close()
        self.store.close()

    def home(self, user: str) -> int:
        return home_of(user, self.control.homes)

    @property
    def workers(self) -> list[Worker]:
        """The kinds of worker that every event must pass."""
        return ["bandit", "deers"] if self.settings.deers_slots else ["bandit"]

    def readers(self) -> dict[str, str]:
        """Each kind of worker with the topic that it reads, those that feed others first."""
        ingests = {ingest_worker(topic): topic for topic in self.control.sources}
        return ingests | dict.fromkeys(self.workers, self.topics.events)

    def publish(self, events: Iterable[tuple[str, bytes]]) -> None:
        """Append JSON events, each given with its user. Returns once they are durable."""
        letters = [(self.home(user), user.encode(), event) for user, event in events]
        self.log.append(self.topics.events, letters)

    def series(self, slot: str) -> Series:
        """The counts that the slot's current rules add to."""
        return Series(slot, meaning(self.control.rulebook.rules(slot)))

    def record_rules(self) -> None:
        """Put this process's attribution settings in force from now, if they are not already."""
        edition = Edition.of(self.settings)
        if self.control.has_rules:
            if edition == self.control.rulebook.current:
                return
            logger.warning(
                "the attribution settings have changed; impressions follow them from now"
            )
        self.control.append([NewRules(edition)])

    def _create_topics(self) -> None:
        partitions, retention = self.settings.partitions, self.settings.event_retention
        self.log.create(
            [
                Topic(self.topics.events, partitions, retention),
                Topic(self.topics.decisions, partitions, retention),
                Topic(self.topics.dead_letters, 1, DEAD_LETTER_RETENTION),
                Topic(self.topics.control, 1, None),
            ]
        )


def home_of(user: str, homes: int) -> int:
    """The partition that holds the user's state: where Kafka's Java client sends that key."""
    return (murmurhash2(user.encode(), _KAFKA_SEED) & 0x7FFFFFFF) % homes


def _backends(settings: Settings) -> tuple[Log, Store]:
    if settings.kafka:
        # Their clients take longer to import than the embedded mode takes to answer `status`.
        from clickloop.backends.kafka_log import KafkaLog
        from clickloop.backends.redis_store import RedisStore

        return KafkaLog(settings), RedisStore(settings)
    return SqliteLog(embedded_file(settings, "log")), SqliteStore(embedded_file(settings, "store"))


def embedded_file(settings: Settings, kind: str) -> Path:
    return Path(settings.data, f"{settings.name}.{kind}.sqlite")
