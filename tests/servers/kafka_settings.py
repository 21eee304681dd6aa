"""How test brokers are configured, whether they run as processes or in a container."""

from pathlib import Path

CLUSTER_ID = "clickloop-test-brokerA"  # any 16 bytes in base64
READY_LINE = "Kafka Server started"

Settings = dict[str, str | int]


def cluster_settings(brokers: int) -> Settings:
    """Small, quick to notice a failure, and with three brokers able to lose any one."""
    replicas = min(brokers, 3)
    in_sync = replicas // 2 + 1
    return {
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "INTERNAL",
        "listener.security.protocol.map": _protocols(client="PLAINTEXT"),
        "default.replication.factor": replicas,
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": replicas,
        "offsets.topic.num.partitions": brokers,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": in_sync,
        "transaction.state.log.num.partitions": brokers,
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 3000,
        "log.cleaner.dedupe.buffer.size": 8 * 2**20,  # the default takes a third of our heap
    }


def secure_settings(key_and_certificate: Path, username: str, password: str) -> Settings:
    """SASL over TLS for clients. SCRAM's users are not settings: they are formatted in."""
    security = "org.apache.kafka.common.security"
    return {
        "listener.security.protocol.map": _protocols(client="SASL_SSL"),
        "listener.name.client.ssl.keystore.type": "PEM",
        "listener.name.client.ssl.keystore.location": str(key_and_certificate),
        "listener.name.client.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.client.plain.sasl.jaas.config": (
            f'{security}.plain.PlainLoginModule required user_{username}="{password}";'
        ),
        "listener.name.client.scram-sha-512.sasl.jaas.config": (
            f"{security}.scram.ScramLoginModule required;"
        ),
    }


def _protocols(client: str) -> str:
    return f"CLIENT:{client},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
