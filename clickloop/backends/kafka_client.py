"""What every Kafka client here shares: its options, and what its errors mean."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from clickloop.backends.log import Record
from clickloop.clock import MILLISECOND
from clickloop.errors import BadInput, Unavailable
from clickloop.settings import Settings

TIMEOUT_MS = 4_000
_LOOKUP = {"allow_auto_create_topics", "retry_backoff_ms"}

# A consumer that never moves or makes anything by itself.
CONSUMER_OPTIONS = {
    "allow_auto_create_topics": False,
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "max_poll_records": 20_000,
    "metrics_enabled": False,
}


def client_options(settings: Settings) -> dict[str, Any]:
    for file in settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file:
        if file and not Path(file).is_file():
            raise BadInput(f"the Kafka certificate or key {file} is not a file")
    options = {
        "bootstrap_servers": [server.strip() for server in settings.kafka.split(",")],
        "bootstrap_timeout_ms": TIMEOUT_MS,
        "client_id": settings.name,
        "metadata_max_age_ms": 5_000,  # so that added partitions are soon noticed
        "reconnect_backoff_max_ms": 1_000,
        "security_protocol": settings.kafka_protocol,
        "ssl_cafile": settings.kafka_ca_file or None,
        "ssl_certfile": settings.kafka_cert_file or None,
        "ssl_keyfile": settings.kafka_key_file or None,
    }
    if settings.kafka_protocol.startswith("SASL"):
        options["sasl_mechanism"] = settings.kafka_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password
    return options


def connect(kind: Callable[..., Any], options: dict[str, Any]) -> Any:
    """A consumer, producer or admin client. One that fails to start would leak its I/O thread."""
    networks = []

    def network(**configuration: Any) -> Any:
        networks.append(KafkaNetClient(**configuration))
        # The client does not hand these on to the part that looks topics up.
        lookup = {name: configuration[name] for name in _LOOKUP & configuration.keys()}
        networks[-1].cluster.config |= lookup
        return networks[-1]

    try:
        return kind(**options, kafka_client=network)
    except (errors.KafkaError, OSError) as error:
        for started in networks:
            started.close()
        where = ",".join(options["bootstrap_servers"])
        secured = options["security_protocol"] != "PLAINTEXT"
        doubt = ", or refuses these credentials or certificates" if secured else ""
        raise Unavailable(f"Kafka at {where} does not answer{doubt} ({error})") from None


@contextmanager
def failures() -> Iterator[None]:
    try:
        yield
    except (errors.KafkaError, OSError) as error:
        raise Unavailable(f"Kafka is unavailable: {error}") from None


def as_records(fetched: Iterable[Any]) -> list[Record]:
    return [
        Record(each.offset, each.timestamp * MILLISECOND, each.key, each.value or b"")
        for each in fetched
    ]
