import pytest

from tests.deploy.compose import Compose


@pytest.fixture(scope="session")
def compose(tmp_path_factory):
    return Compose(tmp_path_factory.mktemp("compose"))
