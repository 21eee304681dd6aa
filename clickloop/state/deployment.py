"""One named installation: its log, its store and its control topic, opened together."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from kafka.partitioner.default import murmur2

from clickloop.backends.kafka_log import KafkaLog
from clickloop.backends.log import Log, Topic
from clickloop.backends.redis_store import RedisStore
from clickloop.backends.sqlite_log import SqliteLog
from clickloop.backends.sqlite_store import SqliteStore
from clickloop.backends.store import Store
from clickloop.clock import DAY
from clickloop.models.rulebook import Edition, meaning
from clickloop.settings import Settings
from clickloop.state.control import Control, Founding, NewRules
from clickloop.state.layout import Series, Topics

logger = logging.getLogger(__name__)

DEAD_LETTER_RETENTION = 14 * DAY


class Deployment:
    """Makes whatever is missing and clears nothing. Raises `Unavailable` or `BadInput`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.topics = Topics.of(settings.name)
        self.log, self.store = _backends(settings)
        try:
            self._create_topics()
            self.control = Control(self.log, self.topics.control, settings)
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
        """The partition that holds the user's state: where Kafka's Java client sends that key."""
        homes = self.control.homes
        return 0 if homes == 1 else int(murmur2(user.encode()) & 0x7FFFFFFF) % homes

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


def _backends(settings: Settings) -> tuple[Log, Store]:
    if settings.kafka:
        return KafkaLog(settings), RedisStore(settings)
    folder = Path(settings.data)
    return (
        SqliteLog(folder / f"{settings.name}.log.sqlite"),
        SqliteStore(folder / f"{settings.name}.store.sqlite"),
    )
