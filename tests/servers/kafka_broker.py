"""One Kafka process, which is both a broker and a controller."""

import subprocess
from pathlib import Path

from tests.servers.kafka_jars import kafka_classpath
from tests.servers.kafka_settings import CLUSTER_ID, READY_LINE, Settings
from tests.servers.ports import LOOPBACK, free_port
from tests.servers.process import ServerProcess
from tests.servers.programs import require

JVM_FLAGS = [
    "-Xms64m",
    "-Xmx384m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Dlog4j2.level=INFO",
]


class KafkaBroker(ServerProcess):
    def __init__(self, folder: Path, node_id: int, port: int | None = None) -> None:
        self.node_id = node_id
        self.client_address = f"{LOOPBACK}:{port or free_port()}"
        self.internal_address = f"{LOOPBACK}:{free_port()}"
        self.controller_address = f"{LOOPBACK}:{free_port()}"
        self._data = folder / "data"
        self._properties = folder / "server.properties"
        # Codecs unpack native libraries into the temporary folder, and a kill leaves them there.
        temporary = f"-Djava.io.tmpdir={folder}"
        self._java = [require("java"), *JVM_FLAGS, temporary, "-cp", kafka_classpath()]
        super().__init__(folder, [*self._java, "kafka.Kafka", str(self._properties)], READY_LINE)

    def prepare(self, cluster_settings: Settings, format_options: list[str]) -> None:
        """Write the settings and format the storage. Formatted storage is left as it is."""
        advertised = f"CLIENT://{self.client_address},INTERNAL://{self.internal_address}"
        settings = cluster_settings | {
            "node.id": self.node_id,
            "log.dirs": self._data,
            "listeners": f"{advertised},CONTROLLER://{self.controller_address}",
            "advertised.listeners": advertised,
        }
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        tool = [*self._java, "kafka.tools.StorageTool", "format", "--ignore-formatted"]
        arguments = ["--cluster-id", CLUSTER_ID, "--config", self._properties, *format_options]
        result = subprocess.run([*tool, *arguments], capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"could not format {self._data}:\n{result.stdout}{result.stderr}")
