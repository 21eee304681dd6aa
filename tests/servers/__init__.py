"""Real servers for tests: on loopback, free to be killed, and gone when the tests are."""

from tests.servers.kafka_cluster import KafkaCluster
from tests.servers.ports import free_port
from tests.servers.programs import require
from tests.servers.proxy import Proxy
from tests.servers.redis_cluster import RedisCluster
from tests.servers.redis_server import RedisServer

__all__ = ["KafkaCluster", "Proxy", "RedisCluster", "RedisServer", "free_port", "require"]
