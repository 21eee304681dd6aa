"""`make servers`: an empty Kafka and an empty Redis for use by hand, until Ctrl-C."""

import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.servers import KafkaCluster, RedisServer

# Not the usual ports, which a system-wide server may hold.
KAFKA_PORT = 19092
REDIS_PORT = 16379


def serve() -> None:
    with (
        tempfile.TemporaryDirectory(prefix="clickloop-servers-") as folder,
        RedisServer(Path(folder, "redis"), port=REDIS_PORT) as redis,
        KafkaCluster(Path(folder, "kafka"), port=KAFKA_PORT) as kafka,
    ):
        print(f"export CLICKLOOP_KAFKA={kafka.bootstrap}")
        print(f"export CLICKLOOP_REDIS={redis.url}", flush=True)
        print("Ctrl-C stops both servers and deletes their data.", file=sys.stderr)
        signal.pause()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve()
    except KeyboardInterrupt:
        pass
    except (pytest.skip.Exception, pytest.fail.Exception, RuntimeError) as problem:
        sys.exit(str(problem))
