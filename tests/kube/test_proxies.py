"""HTTP, TLS and SOCKS proxies, and which of them applies."""

import base64
import socket

import pytest

from kubectl_secaudit.kube.proxies import proxy_for
from tests.builders import manifest
from tests.kube.scenes import CONFIG_MAPS, OTHER_CA, failure, outcome
from tests.sandbox.faulty_proxy import Tunnel


@pytest.mark.scenario
class TestProxies:
    """The tunnel leads to the sandbox, so the reserved name in these URLs is never looked up."""

    @pytest.fixture
    def tunnel(self, cluster):
        with Tunnel(cluster) as running:
            yield running

    @pytest.fixture
    def remote(self):
        return {"server": "https://cluster.invalid:6443", "tls-server-name": "kubernetes"}

    def test_proxy_url_with_a_password_outranks_no_proxy(
        self, cluster, client, tunnel, monkeypatch
    ):
        monkeypatch.setenv("NO_PROXY", "*")
        config = cluster.write_kubeconfig(
            cluster={"proxy-url": f"http://me:p%40ss@{tunnel.address}"}
        )
        assert outcome(client(config)) == "admitted"
        assert base64.b64encode(b"me:p@ss").decode() in tunnel.asked[0]
        assert cluster.token not in tunnel.asked[0]

    def test_socks_resolves_the_name_itself(self, cluster, client, tunnel, remote):
        config = cluster.write_kubeconfig(
            cluster=remote | {"proxy-url": f"socks5://{tunnel.address}"}
        )
        assert outcome(client(config)) == "admitted"
        assert tunnel.asked == ["cluster.invalid"]

    def test_the_environments_proxy(self, cluster, client, tunnel, remote, monkeypatch):
        monkeypatch.setenv("HTTPS_PROXY", tunnel.address)
        assert outcome(client(cluster.write_kubeconfig(cluster=remote))) == "admitted"
        assert tunnel.asked[0].startswith("CONNECT cluster.invalid:6443 ")

    def test_loopback_skips_the_environments_proxy(self, client, tunnel, monkeypatch):
        monkeypatch.setenv("HTTPS_PROXY", f"http://{tunnel.address}")
        assert outcome(client()) == "admitted"
        assert tunnel.asked == []

    def test_a_proxy_does_not_weaken_tls(self, cluster, client, tunnel):
        for scheme in ("http", "socks5"):
            fields = {
                "proxy-url": f"{scheme}://{tunnel.address}",
                "certificate-authority-data": OTHER_CA,
            }
            config = cluster.write_kubeconfig(cluster=fields)
            assert "certificate is not trusted" in str(failure(client(config).version))
            assert outcome(client(config, insecure_skip_tls_verify=True)) == "admitted"

    def test_a_proxy_that_speaks_tls(self, cluster, client, remote):
        with Tunnel(cluster, tls=True) as tunnel:
            fields = remote | {"proxy-url": f"https://{tunnel.address}"}
            assert outcome(client(cluster.write_kubeconfig(cluster=fields))) == "admitted"

    @pytest.mark.parametrize("disabled", [False, True])
    def test_a_remote_servers_large_reply_is_compressed(
        self, cluster, client, namespace, tunnel, remote, disabled
    ):
        data = {"text": "a" * 600_000}
        for name in ("one", "two"):
            cluster.create(manifest("v1", "ConfigMap", name, data=data), namespace)
        config = cluster.write_kubeconfig(cluster=remote | {"proxy-url": tunnel.address})
        found = client(config, disable_compression=disabled).list(CONFIG_MAPS, namespace)
        assert [each["data"] for each in found] == [data, data]
        assert (tunnel.bytes_carried > 100_000) is disabled

    def test_a_dead_proxy_is_named_without_its_password(self, cluster, client):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{closed.getsockname()[1]}"
            config = cluster.write_kubeconfig(
                cluster={"proxy-url": f"http://me:hunter22@{address}"}
            )
            error = failure(client(config).version)
        assert f"connection refused, through the proxy {address};" in str(error)

    @pytest.mark.parametrize(
        ("url", "no_proxy", "proxied"),
        [
            ("https://api.corp.test", "other.test", True),
            ("https://api.corp.test", "other.test, corp.test", False),
            ("https://api.corp.test", "*.corp.test", False),
            ("https://api.notcorp.test", "corp.test", True),
            ("https://192.0.2.7:6443", "192.0.2.0/24", False),
            ("https://192.0.2.7:6443", "192.0.2.7", False),
            ("https://192.0.2.7:6443", "192.0.3.0/24,", True),
            ("https://[2001:db8::1]:6443", "2001:db8::/32", False),
            ("https://api.corp.test", "*", False),
            ("https://api.corp.test", ".CORP.test", False),
            ("https://api.corp.test:6443", "corp.test:6443", False),
            ("https://api.corp.test:6443", "corp.test:443", True),
            ("https://api.corp.test.", "", True),
            ("https://127.0.0.1:6443", "", False),
            ("https://localhost", "", False),
            ("http://api.corp.test", "", False),
        ],
    )
    def test_no_proxy(self, monkeypatch, url, no_proxy, proxied):
        monkeypatch.setenv("https_proxy", "http://proxy.test:3128")
        monkeypatch.setenv("no_proxy", no_proxy)
        assert (proxy_for(url, None) is not None) == proxied
