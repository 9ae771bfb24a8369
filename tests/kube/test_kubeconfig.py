"""Kubeconfig files, flags, TLS and proxies. Where kubectl can say what is right, it is asked."""

import base64
import json
import os
import socket

import pytest
import trustme

from kubectl_secaudit.kube.auth import kubeconfig as profile
from kubectl_secaudit.kube.cluster import configured_namespace, connect
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.kube.proxies import proxy_for
from tests.kube.scenes import CONFIG_MAPS, failure, outcome
from tests.sandbox.cluster import manifest
from tests.sandbox.faulty_proxy import FaultyProxy, Tunnel

OTHER_CA = base64.b64encode(trustme.CA().cert_pem.bytes()).decode()


def write_config(path, current=None, **sections):
    config = {"apiVersion": "v1", "kind": "Config", "current-context": current}
    for section, entries in sections.items():
        config[section] = [{"name": name, section[:-1]: entry} for name, entry in entries.items()]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    return path


def kubectl_identity(cluster, kubeconfig, *flags):
    result = cluster.kubectl("auth", "whoami", "-ojson", *flags, kubeconfig=kubeconfig)
    return result.json["status"]["userInfo"]


def test_several_files_merge_as_in_kubectl(cluster, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    first = write_config(
        tmp_path / "a" / "config",
        "mine",
        users={"me": {"tokenFile": "token"}},
        contexts={"mine": {"cluster": "it", "user": "me", "namespace": "first"}},
    )
    second = write_config(
        tmp_path / "b" / "config",
        "other",
        clusters={"it": {"server": cluster.server, "certificate-authority": "ca.crt"}},
        users={"me": {"token": "wrong", "as": "nobody"}},
        contexts={"mine": {"namespace": "second"}, "other": {"cluster": "it", "user": "me"}},
    )
    (tmp_path / "a" / "token").write_text(cluster.token + "\n")
    (tmp_path / "b" / "ca.crt").write_bytes(cluster.ca_file.read_bytes())
    paths = ["", tmp_path / "absent", tmp_path / "empty", first, second, first]
    listed = os.pathsep.join(map(str, paths))
    monkeypatch.setenv("KUBECONFIG", listed)
    connection = connect(ConnectionOptions())
    assert connection.whoami() == kubectl_identity(cluster, listed)
    assert connection.namespace == "first"
    assert configured_namespace(ConnectionOptions(context="other")) == "default"


def test_the_home_kubeconfig_is_the_default(cluster, tmp_path, monkeypatch):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_bytes(cluster.kubeconfig.read_bytes())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", "")
    assert connect(ConnectionOptions()).version() == cluster.version


def test_with_no_kubeconfig_nothing_is_dialled(monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_: pytest.fail("a socket was opened"))
    error = failure(connect, ConnectionOptions())
    assert error.reason_code == "no-kubeconfig"
    assert "--kubeconfig" in str(error)
    assert configured_namespace(ConnectionOptions()) == "default"


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("users:\n- token: hunter22: [", {}, "not valid YAML at line 2"),
        ("- a list", {}, "must be a mapping"),
        ("clusters: [{name: a, cluster: {server: 5}}]", {}, 'server of cluster "a"'),
        ("users: [{name: a}, {name: a}]", {}, "defined twice"),
        ("current-context: gone", {}, 'no context "gone"'),
        ("contexts: [{name: a}]", {}, "no current context"),
        ("contexts: [{name: a, context: {cluster: b}}]", {"context": "a"}, 'cluster "b"'),
        ("", {"context": "typo"}, 'no context "typo"'),
        ("", {"cluster": "typo"}, 'no cluster "typo"'),
        ("", {"user": "typo"}, 'no user "typo"'),
        ("", {"server": "ftp://me:hunter22@host"}, "not a URL"),
        ("", {"server": "https://host:port"}, "not a URL"),
        ("", {"server": "https://127.0.0.1", "as_groups": ("a",)}, "add --as"),
        ("", {"server": "https://127.0.0.1", "as_user": "a\r\nb: c"}, "control character"),
        (None, {}, "Cannot read the kubeconfig"),
    ],
)
def test_a_bad_configuration_is_explained(tmp_path, text, flags, words):
    if text is not None:
        (tmp_path / "config").write_text(text)
    error = failure(connect, ConnectionOptions(str(tmp_path / "config"), **flags))
    assert words in str(error)
    assert "hunter22" not in str(error)


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_flags_alone_are_enough(cluster):
    flags = {"server": cluster.server, "token": cluster.token}
    for trust in (
        {"certificate_authority": str(cluster.ca_file)},
        {"insecure_skip_tls_verify": True},
    ):
        assert connect(ConnectionOptions(**flags, **trust)).whoami()["username"] == "admin"


def test_flags_pick_entries_and_outrank_them(cluster, client, tmp_path):
    good = {"server": cluster.server, "certificate-authority-data": cluster.ca_bundle}
    config = write_config(
        tmp_path / "config",
        "it",
        clusters={"good": good, "bad": good | {"certificate-authority-data": OTHER_CA}},
        users={"good": {"token": cluster.token}, "bad": {"tokenFile": "absent"}},
        contexts={"it": {"cluster": "bad", "user": "bad", "namespace": "own"}},
    )
    assert outcome(client(config, cluster="good", user="good")) == "admitted"
    assert outcome(client(config, token=cluster.token, insecure_skip_tls_verify=True)) == "admitted"
    connection = client(
        config, user="good", certificate_authority=str(cluster.ca_file), namespace="flag"
    )
    assert outcome(connection) == "admitted"
    assert (connection.namespace, connection.context_namespace) == ("flag", "own")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"certificate-authority-data": OTHER_CA}, "certificate is not trusted"),
        ({"certificate-authority-data": ""}, "certificate is not trusted"),
        ({"certificate-authority-data": "bm8="}, "no PEM certificate"),
        ({"certificate-authority-data": "a"}, "not base64"),
        ({"tls-server-name": "other.test"}, "not valid for 'other.test'"),
        ({"tls-server-name": ".a..b"}, "not valid"),
        ({"insecure-skip-tls-verify": True}, "remove one"),
        ({"proxy-url": "gopher://127.0.0.1"}, "proxy's address"),
    ],
)
def test_tls_faults_are_explained(cluster, client, fields, words):
    assert words in str(failure(client(cluster.write_kubeconfig(cluster=fields)).version))


def test_server_drops_the_kubeconfigs_tls_server_name(cluster, client):
    config = cluster.write_kubeconfig(cluster={"tls-server-name": "other.test"})
    assert client(config, server=cluster.server).whoami() == kubectl_identity(
        cluster, config, "--server", cluster.server
    )


def test_impersonation_agrees_with_kubectl(cluster, client):
    fields = {"as": "zoë", "as-uid": "7", "as-groups": ["a, b", "c"]}
    extra = {"as-user-extra": {"example.com/team": ["x", "y"]}}
    config = cluster.write_kubeconfig(user={"token": cluster.token, **fields, **extra})
    assert client(config).whoami() == kubectl_identity(cluster, config)
    assert client(config, as_user="bob", as_groups=("d", "e")).whoami() == kubectl_identity(
        cluster, config, "--as=bob", "--as-group=d", "--as-group=e"
    )
    assert client(config).whoami("carol") == {
        "username": "carol",
        "groups": ["system:authenticated"],
    }


def test_a_path_prefix_is_kept(cluster, client):
    with FaultyProxy(cluster, prefix="/k8s/clusters/c-1") as proxy:
        assert outcome(client(server=proxy.url + "/")) == "admitted"
    assert proxy.requests[0].path == "/k8s/clusters/c-1/api/v1/namespaces/default/pods?dryRun=All"


def test_no_credential_goes_over_plain_http(cluster, client):
    with FaultyProxy(cluster, tls=False) as proxy:
        assert client(server=proxy.url).version() == cluster.version
    assert "Authorization" not in proxy.requests[0].headers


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
            ("https://127.0.0.1:6443", "", False),
            ("https://localhost", "", False),
            ("http://api.corp.test", "", False),
        ],
    )
    def test_no_proxy(self, monkeypatch, url, no_proxy, proxied):
        monkeypatch.setenv("https_proxy", "http://proxy.test:3128")
        monkeypatch.setenv("no_proxy", no_proxy)
        assert (proxy_for(url, None) is not None) == proxied


def test_the_in_cluster_account_serves_when_there_is_no_kubeconfig(
    cluster, client, tmp_path, monkeypatch
):
    user = cluster.user()
    (tmp_path / "token").write_text(user.token)
    (tmp_path / "namespace").write_text("pod-home\n")
    (tmp_path / "ca.crt").write_bytes(cluster.ca_file.read_bytes())
    monkeypatch.setattr(profile, "SERVICE_ACCOUNT_FOLDER", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    connection = connect(ConnectionOptions())
    assert (connection.whoami()["username"], connection.namespace) == (user.name, "pod-home")
    assert client().whoami()["username"] == "admin"
