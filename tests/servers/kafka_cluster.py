"""A Kafka cluster of local processes."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from tests.servers.certificates import make_certificates
from tests.servers.kafka_broker import KafkaBroker
from tests.servers.kafka_settings import cluster_settings, secure_settings
from tests.servers.server import Server
from tests.servers.waiting import wait_until


class KafkaCluster(Server):
    """A cluster of three goes on working without any one broker.

    With `secure`, clients need TLS and SASL (SCRAM-SHA-512 or PLAIN).
    `port` fixes the first broker's port.
    """

    def __init__(
        self, folder: Path, brokers: int = 1, secure: bool = False, port: int | None = None
    ) -> None:
        folder = folder.resolve()
        self._brokers = [
            KafkaBroker(folder / f"broker-{index}", index, port if index == 0 else None)
            for index in range(brokers)
        ]
        self.bootstrap = ",".join(broker.client_address for broker in self._brokers)
        self.ca_file: Path | None = None
        self.username: str | None = None
        self.password: str | None = None
        voters = ",".join(f"{b.node_id}@{b.controller_address}" for b in self._brokers)
        self._settings = cluster_settings(brokers) | {"controller.quorum.voters": voters}
        self._format_options: list[str] = []
        if secure:
            self._secure(folder / "tls")

    def kill(self, index: int = 0) -> None:
        """SIGKILL a broker. Its `index` is also its node id."""
        self._brokers[index].kill()

    def start(self, index: int = 0) -> None:
        """Bring a killed broker back, and wait as far as the brokers still down allow.

        With none down, every replica has caught up on return, so another may be killed.
        """
        self._brokers[index].launch()
        running = [broker for broker in self._brokers if broker.running]
        if len(running) > len(self._brokers) / 2:
            for broker in running:
                broker.wait_until_ready()
        if running == self._brokers:
            address = self._brokers[index].internal_address
            with closing(KafkaAdminClient(bootstrap_servers=address)) as admin:
                wait_until(lambda: _all_in_sync(admin), "every replica to catch up")

    def stop(self) -> None:
        for broker in self._brokers:
            broker.kill()

    def _first_start(self) -> None:
        # Together, because no broker is ready until most of the controllers are up.
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._prepare_and_launch, self._brokers))
        for broker in self._brokers:
            broker.wait_until_ready()

    def _prepare_and_launch(self, broker: KafkaBroker) -> None:
        broker.prepare(self._settings, self._format_options)
        broker.launch()

    def _secure(self, folder: Path) -> None:
        certificates = make_certificates(folder)
        self.ca_file = certificates.ca_file
        self.username = "clickloop"
        self.password = secrets.token_hex(12)
        self._settings |= secure_settings(certificates.server_file, self.username, self.password)
        user = f"SCRAM-SHA-512=[name={self.username},password={self.password}]"
        self._format_options = ["--add-scram", user]


def _all_in_sync(admin: KafkaAdminClient) -> bool:
    try:
        topics = admin.describe_topics()
    except KafkaError:
        return False
    return all(
        partition["leader_id"] >= 0
        and set(partition["isr_nodes"]) == set(partition["replica_nodes"])
        for topic in topics
        for partition in topic["partitions"]
    )
