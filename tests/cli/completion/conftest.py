import pytest

from tests.builders import deployment


@pytest.fixture(scope="session")
def shop(cluster):
    name = cluster.make_namespace("completion-shop")
    for each in ("api", "web", "worker"):
        cluster.create(deployment(each), name)
    return name
