"""Redis in the two shapes that the fault suite runs on, each able to fail over."""

from itertools import count

from tests.servers import Proxy, RedisCluster, RedisServer
from tests.servers.redis_cluster import ClusterNode
from tests.support.site import eventually


class SingleRedis:
    """One primary behind a fixed address."""

    def __init__(self, folder):
        self._folders = (folder / f"redis-{number}" for number in count())
        self.nodes = [RedisServer(next(self._folders))]
        self.proxy = Proxy(self.nodes[0].port)
        self.url = self.proxy.url

    def __enter__(self):
        self.nodes[0].start()
        self.proxy.__enter__()
        return self

    def __exit__(self, *_):
        self.proxy.__exit__()
        for node in self.nodes:
            node.stop()

    def fail_over(self, write_more):
        primary, replica = self.nodes[0], RedisServer(next(self._folders))
        self.nodes.append(replica)
        replica.start()
        replica.client().replicaof("127.0.0.1", primary.port)
        _leave_behind(primary, replica, write_more)
        replica.client().replicaof("NO", "ONE")
        self.proxy.redirect(replica.port)
        self.nodes.remove(primary)


class ClusteredRedis(RedisCluster):
    proxy = None

    def __init__(self, folder):
        super().__init__(folder)
        self._folders = (folder / f"replica-{number}" for number in count())

    def fail_over(self, write_more):
        """Of the last node: `url` names the first."""
        primary, replica = self.nodes[-1], ClusterNode(next(self._folders), self)
        primary_id = primary.cluster_command("MYID")
        replica.start()
        self.nodes.append(replica)
        for node in self.nodes[:-1]:
            replica.cluster_command("MEET", "127.0.0.1", node.port, node.bus_port)
        self.settle()
        eventually(lambda: primary_id in replica.cluster_command("NODES"))
        replica.cluster_command("REPLICATE", primary_id)
        _leave_behind(primary, replica, write_more)
        replica.cluster_command("FAILOVER", "TAKEOVER")
        self.nodes.remove(primary)
        for node in self.nodes[:-1]:
            node.cluster_command("FORGET", primary_id)
        self.settle()


def _leave_behind(primary, replica, write_more):
    """Let the replica catch up, cut it off, write more, and kill the primary."""
    primary.client().config_set("repl-diskless-sync-delay", 0)
    eventually(lambda: replica.client().info("replication").get("master_link_status") == "up")
    replica.client().config_set("masterauth", "no longer right")
    primary.client().client_kill_filter(_type="replica")
    write_more()
    ahead = primary.client().info("replication")["master_repl_offset"]
    assert replica.client().info("replication")["master_repl_offset"] < ahead
    primary.kill()
