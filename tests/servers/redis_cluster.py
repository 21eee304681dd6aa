"""A Redis Cluster of three primaries."""

from itertools import combinations
from pathlib import Path

from tests.servers.ports import LOOPBACK, free_port
from tests.servers.redis_server import RedisServer
from tests.servers.server import Server
from tests.servers.waiting import wait_until

HASH_SLOT_RANGES = [(0, 5460), (5461, 10922), (10923, 16383)]


class RedisCluster(Server):
    """Any of `nodes` may be killed and started again."""

    def __init__(self, folder: Path) -> None:
        self.nodes = [
            ClusterNode(folder / f"node-{index}", self) for index in range(len(HASH_SLOT_RANGES))
        ]
        self.url = self.nodes[0].url
        self._formed = False

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def settle(self) -> None:
        """Wait until every node serves, unless one is down and so none can."""
        if self._formed and all(node.running for node in self.nodes):
            for node in self.nodes:
                wait_until(node.is_serving, f"the cluster node on port {node.port}")

    def _first_start(self) -> None:
        for node in self.nodes:
            node.start()
        for node, hash_slots in zip(self.nodes, HASH_SLOT_RANGES, strict=True):
            node.cluster_command("ADDSLOTSRANGE", *hash_slots)
        for node, peer in combinations(self.nodes, 2):
            node.cluster_command("MEET", LOOPBACK, peer.port, peer.bus_port)
        self._formed = True
        self.settle()


class ClusterNode(RedisServer):
    def __init__(self, folder: Path, cluster: RedisCluster) -> None:
        self._cluster = cluster
        self.bus_port = free_port()  # the default, port + 10000, is in the ephemeral range
        super().__init__(
            folder,
            *("--cluster-enabled", "yes"),
            *("--cluster-port", str(self.bus_port)),
            *("--cluster-node-timeout", "3000"),
        )

    def start(self) -> None:
        """Start and rejoin. Redis refuses keys for its first two seconds in a cluster."""
        super().start()
        self._cluster.settle()

    def is_serving(self) -> bool:
        return b"cluster_state:ok" in self.cluster_command("INFO")

    def cluster_command(self, *arguments: str | int) -> bytes:
        with self.client() as client:
            return client.execute_command("CLUSTER", *arguments)
