import pytest

from kubectl_secaudit.kube import retry
from kubectl_secaudit.kube.cluster import connect
from kubectl_secaudit.kube.options import ConnectionOptions
from tests.sandbox.faulty_proxy import FaultyProxy


@pytest.fixture
def proxy(cluster):
    with FaultyProxy(cluster) as faulty:
        yield faulty


@pytest.fixture
def client(cluster):
    """Connect with a kubeconfig, the admin's by default, and any flags."""

    def make(kubeconfig=None, **flags):
        return connect(ConnectionOptions(str(kubeconfig or cluster.kubeconfig), **flags))

    return make


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(retry, "_BACKOFF", (0.001,) * len(retry._BACKOFF))
