"""Connections and timeouts. They use the `kubernetes` package, so each version runs them."""

import re
import socket
import tracemalloc
import zlib

import certifi
import pytest

from kubectl_secaudit.kube.http import Endpoint, Request
from kubectl_secaudit.kube.replies import NoReply
from tests.kube.scenes import OTHER_CA, POD, PODS, failure, outcome
from tests.sandbox import faulty_proxy as faults
from tests.sandbox.faulty_proxy import FaultyProxy, is_dry_run

pytestmark = pytest.mark.scenario


def test_connections_are_kept_alive_and_bounded(client, proxy, namespace):
    connection = client(proxy.kubeconfig(), concurrency=3)
    assert connection.map(lambda _: outcome(connection, namespace), range(30)) == ["admitted"] * 30
    assert len({request.client_port for request in proxy.requests}) <= 3
    assert len({request.headers["Audit-Id"] for request in proxy.requests}) == 30


def test_verbose_logs_requests_and_no_credential(cluster, client, capsys):
    client(verbose=True).version()
    assert re.fullmatch(rf"GET {cluster.server}/version 200 in \d+ ms\n", capsys.readouterr().err)
    client().version()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "fault",
    [faults.stall, faults.drip(headers_at_once=False), faults.drip(headers_at_once=True)],
    ids=["stall", "dripping headers", "dripping body"],
)
def test_the_timeout_covers_the_whole_reply(client, proxy, fault):
    proxy.fail(fault, when=is_dry_run)
    connection = client(proxy.kubeconfig(), request_timeout=0.4)
    error = failure(connection.dry_run_create, PODS, "default", POD)
    assert error.reason_code == "timeout"
    assert "--request-timeout" in str(error)


def test_a_server_that_never_shakes_hands_times_out(client):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        server = f"https://127.0.0.1:{mute.getsockname()[1]}"
        assert outcome(client(server=server, request_timeout=0.1)) == "timeout"


def test_a_closed_port_is_named(client):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        error = failure(client(server=server).version)
    assert f"{server}: connection refused;" in str(error)


def test_a_path_prefix_is_kept(cluster, client):
    with FaultyProxy(cluster, prefix="/k8s/clusters/c-1") as proxy:
        assert outcome(client(server=proxy.url + "/")) == "admitted"
    assert proxy.requests[0].path == "/k8s/clusters/c-1/api/v1/namespaces/default/pods?dryRun=All"


def test_verbose_logs_a_request_that_fails(client, proxy, capsys):
    proxy.fail(faults.reset, times=1)
    client(proxy.kubeconfig(), verbose=True).version()
    failed, retried = capsys.readouterr().err.splitlines()
    assert failed.startswith(f"GET {proxy.url}/version failed (the connection was reset")
    assert retried.startswith(f"GET {proxy.url}/version 200 in ")


def test_the_public_cas_are_not_trusted_beside_the_kubeconfigs(cluster, client, monkeypatch):
    monkeypatch.setattr(certifi, "where", lambda: str(cluster.ca_file))
    config = cluster.write_kubeconfig(cluster={"certificate-authority-data": OTHER_CA})
    assert "certificate is not trusted" in str(failure(client(config).version))


def test_a_compressed_reply_is_limited_before_it_is_unpacked(cluster, proxy):
    packer = zlib.compressobj(wbits=31)
    packed = b"".join(packer.compress(bytes(1 << 20)) for _ in range(64)) + packer.flush()
    proxy.fail(lambda exchange: exchange.send(200, [("Content-Encoding", "gzip")], packed))
    endpoint = Endpoint({"server": proxy.url, "certificate-authority": cluster.ca_file}, 1)
    tracemalloc.start()
    try:
        with pytest.raises(NoReply, match="larger than 1 MiB"):
            endpoint.exchange(Request("GET", "/version", limit=1 << 20))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 16 << 20
