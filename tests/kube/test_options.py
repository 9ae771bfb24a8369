"""The request timeout's default and its extremes."""

from kubectl_secaudit.kube.options import ConnectionOptions
from tests.kube.scenes import outcome


def test_there_is_a_timeout_unless_it_is_zero(client):
    assert ConnectionOptions().timeout == 35
    assert ConnectionOptions(request_timeout=0).timeout is None
    assert outcome(client(request_timeout=0)) == outcome(client(request_timeout=1e30)) == "admitted"
