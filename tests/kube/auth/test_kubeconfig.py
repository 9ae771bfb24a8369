"""Kubeconfig files and connection flags. Where kubectl can say what is right, it is asked."""

import json
import os
import socket

import pytest

from kubectl_secaudit.kube.auth import kubeconfig as kubeconfig_module
from kubectl_secaudit.kube.cluster import configured_namespace, connect
from kubectl_secaudit.kube.options import ConnectionOptions
from tests.kube.scenes import OTHER_CA, failure, outcome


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
@pytest.mark.scenario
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


@pytest.fixture
def pod_account(cluster, tmp_path, monkeypatch):
    """Run as if in a pod of the namespace pod-home, and give the name of its account."""
    user = cluster.user()
    (tmp_path / "token").write_text(user.token)
    (tmp_path / "namespace").write_text("pod-home\n")
    (tmp_path / "ca.crt").write_bytes(cluster.ca_file.read_bytes())
    monkeypatch.setattr(kubeconfig_module, "SERVICE_ACCOUNT_FOLDER", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    return user.name


@pytest.mark.scenario
def test_the_in_cluster_account_serves_when_there_is_no_kubeconfig(pod_account, client):
    connection = connect(ConnectionOptions())
    assert (connection.whoami()["username"], connection.namespace) == (pod_account, "pod-home")
    assert client().whoami()["username"] == "admin"


@pytest.mark.parametrize(
    ("context", "namespace"),
    [
        ({"namespace": "shop"}, "shop"),
        ({"namespace": "default"}, "default"),
        ({}, "pod-home"),
        ({"cluster": "undefined", "user": "me"}, "pod-home"),
    ],
)
def test_the_in_cluster_account_serves_a_context_with_no_server(
    pod_account, tmp_path, context, namespace
):
    users = {"me": {"token": "unused"}}
    config = write_config(tmp_path / "config", "it", contexts={"it": context}, users=users)
    connection = connect(ConnectionOptions(str(config)))
    assert (connection.whoami()["username"], connection.namespace) == (pod_account, namespace)


def test_an_undefined_current_context_is_refused_in_a_pod(pod_account, cluster, tmp_path):
    config = str(write_config(tmp_path / "config", "gone", contexts={"it": {"namespace": "shop"}}))
    for options in (ConnectionOptions(config), ConnectionOptions(config, server=cluster.server)):
        assert 'no context "gone"' in str(failure(connect, options))
    answer = cluster.kubectl("get", "ns", "-s", cluster.server, kubeconfig=config, check=False)
    assert "context was not found" in answer.err
    assert connect(ConnectionOptions(config, context="it")).whoami()["username"] == pod_account


def test_the_in_cluster_account_does_not_replace_an_impersonation(pod_account, tmp_path):
    sections = {"contexts": {"it": {"user": "me"}}, "users": {"me": {"as": "jane"}}}
    config = write_config(tmp_path / "config", "it", **sections)
    assert "gives no server" in str(failure(connect, ConnectionOptions(str(config))))


def test_a_name_that_looks_like_a_date_stays_text(tmp_path):
    (tmp_path / "config").write_text(
        "current-context: 2024-01-01\ncontexts: [{name: 2024-01-01, context: {namespace: shop}}]"
    )
    assert configured_namespace(ConnectionOptions(str(tmp_path / "config"))) == "shop"
