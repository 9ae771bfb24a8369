"""The table of built-in kinds, and the URL paths that are built from names."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubectl_secaudit.kube.errors import WebhookCallError
from kubectl_secaudit.kube.resources import BUILTINS, Resource, guess, service_proxy_path
from tests.kube.scenes import PODS, failure, outcome

SERVICE = {"namespace": "default", "name": "hook"}


@pytest.mark.scenario
def test_the_table_of_kinds_agrees_with_the_server(client):
    connection = client()
    served = {each: connection.served(each.group, each.plural) for each in BUILTINS}
    compared = {ours: theirs for ours, theirs in served.items() if theirs}
    assert len(compared) >= 50
    for ours, theirs in compared.items():
        assert (ours.kind, ours.namespaced) == (theirs.kind, theirs.namespaced)
        assert set(ours.aliases) <= set(theirs.aliases)


@pytest.mark.parametrize(
    ("api_version", "kind", "path"),
    [
        ("networking.k8s.io/v1", "Ingress", "/apis/networking.k8s.io/v1/namespaces/n/ingresses"),
        ("storage.k8s.io/v1beta1", "CSIDriver", "/apis/storage.k8s.io/v1beta1/csidrivers"),
        ("example.com/v1", "Gateway", "/apis/example.com/v1/namespaces/n/gateways"),
        ("example.com/v1", "Policy", "/apis/example.com/v1/namespaces/n/policies"),
    ],
)
def test_guess(api_version, kind, path):
    assert guess(api_version, kind).path("n") == path


@pytest.mark.parametrize("name", ["", ".", "..", "web/eviction", "%2e%2e"])
def test_a_name_cannot_leave_its_place_in_a_path(name):
    assert failure(PODS.path, "default", name).reason_code == "invalid"
    assert failure(PODS.path, name).reason_code == "invalid"
    assert failure(Resource("apps", name, "things", "Thing", True).path).reason_code == "invalid"


def test_a_name_cannot_drop_the_dry_run_parameter(client, proxy):
    assert outcome(client(proxy.kubeconfig()), "a?b=#c d\r\n") != "admitted"
    assert proxy.requests[0].path == "/api/v1/namespaces/a%3Fb%3D%23c%20d%0D%0A/pods?dryRun=All"


@pytest.mark.parametrize(
    "fields",
    [
        *({"path": path} for path in ("/../../../pods", "/%2e%2e/x", "/a?b", "/a#b", "//a", "a")),
        *({"path": path} for path in ("/a/./b", "/a\\..", "/a\n", "/a b", 5)),
        *({"name": name} for name in ("..", "a/../../pods?", "a:80", "", None)),
        *({"namespace": name} for name in ("default/pods?", "%2e%2e", "a\n")),
        *({"port": port} for port in ("443/../..", 0, 65536, True)),
    ],
    ids=repr,
)
def test_a_service_cannot_steer_the_post(fields):
    assert failure(service_proxy_path, SERVICE | fields).reason_code == "invalid"


@given(st.text("/.%2e?#a\\", max_size=10))
def test_any_path_stays_under_the_proxy_or_is_refused(path):
    try:
        built = service_proxy_path(SERVICE | {"path": f"/{path}"})
    except WebhookCallError:
        return
    assert built == f"/api/v1/namespaces/default/services/https:hook:443/proxy/{path}"
    assert not set(built) & set("%?#\\")
    assert not {".", ".."} & set(built.split("/"))
