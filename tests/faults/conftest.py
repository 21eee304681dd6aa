import pytest

from tests.servers import KafkaCluster


@pytest.fixture(scope="module")
def three_brokers(tmp_path_factory):
    with KafkaCluster(tmp_path_factory.mktemp("brokers"), brokers=3) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """One that a test may kill, as long as it starts it again."""
    with KafkaCluster(tmp_path_factory.mktemp("broker")) as cluster:
        yield cluster
