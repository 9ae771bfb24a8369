"""Reads, dry-runs, reviews and discovery on a healthy server."""

import re

import pytest

from kubectl_secaudit import __version__
from kubectl_secaudit.kube import cluster as cluster_module
from kubectl_secaudit.kube.errors import ApiError
from kubectl_secaudit.kube.resources import BUILTINS, Resource, builtin, guess
from kubectl_secaudit.model.errors import InputError
from tests.kube.scenes import CONFIG_MAPS, POD, POD_SPEC, PODS, failure, outcome
from tests.sandbox.cluster import manifest, rule
from tests.sandbox.faulty_proxy import answer, api_status


@pytest.mark.scenario
def test_a_dry_run_is_admitted_logged_under_our_id_and_not_stored(cluster, client, namespace):
    pod = POD | {"spec": POD_SPEC | {"bogus": 1, "naïve": 2}}
    reply = client().dry_run_create(PODS, namespace, pod)
    assert reply.object["spec"]["dnsPolicy"] == "ClusterFirst"
    assert reply.warnings == ('unknown field "spec.bogus"', 'unknown field "spec.naïve"')
    assert not cluster.exists(f"/api/v1/namespaces/{namespace}/pods/web")
    (event,) = cluster.wait_for(
        lambda: [each for each in cluster.plugin_requests() if each["auditID"] == reply.audit_id]
    )
    assert event["userAgent"] == f"kubectl-secaudit/{__version__}"


def test_a_refusal_carries_the_servers_words(client, namespace):
    error = failure(client().dry_run_create, PODS, namespace, POD | {"spec": {"containers": []}})
    assert isinstance(error, ApiError)
    assert (error.status, error.reason, error.reason_code) == (422, "Invalid", "invalid")
    assert [cause["field"] for cause in error.causes] == ["spec.containers"]
    assert error.audit_id


def test_a_403_names_the_missing_right(cluster, client, namespace):
    user = cluster.user(namespace, rules=[rule("get", "pods")])
    tenant = client(user.kubeconfig)
    error = failure(list, tenant.list(builtin("Deployment"), namespace))
    assert error.reason_code == "forbidden"
    assert f'"{user.name}" cannot list deployments.apps in namespace {namespace};' in str(error)
    error = failure(list, tenant.list(builtin("Node")))
    assert error.missing_right == "list nodes at the cluster scope"
    assert tenant.feature_gates() is None


@pytest.mark.scenario
def test_reviews(cluster, client, namespace):
    user = cluster.user(namespace, rules=[rule("get", "pods")])
    tenant, admin = client(user.kubeconfig), client()
    assert tenant.whoami()["username"] == user.name
    assert tenant.allowed("get", PODS, namespace=namespace)
    assert not tenant.allowed("create", PODS, namespace=namespace)
    assert admin.allowed("get", PODS, namespace=namespace, user=user.name)
    assert not admin.allowed("get", PODS, user=user.name)
    assert admin.allowed("get", PODS, user="anyone", groups=["system:masters"])


@pytest.mark.scenario
def test_version_and_gates(cluster, client):
    assert client().version() == cluster.version
    assert set(client().feature_gates().values()) == {True, False}


def test_connections_are_kept_alive_and_bounded(client, proxy, namespace):
    connection = client(proxy.kubeconfig(), concurrency=3)
    assert connection.map(lambda _: outcome(connection, namespace), range(30)) == ["admitted"] * 30
    assert len({request.client_port for request in proxy.requests}) <= 3
    assert len({request.headers["Audit-Id"] for request in proxy.requests}) == 30


class TestLists:
    NAMES = tuple(f"map-{index}" for index in range(7))

    @pytest.fixture(autouse=True)
    def _seven_in_pages_of_two(self, cluster, namespace, monkeypatch):
        monkeypatch.setattr(cluster_module, "_PAGE_SIZE", 2)
        for name in self.NAMES:
            labels = {"labels": {"name": name}}
            cluster.create(
                manifest("v1", "ConfigMap", name, metadata=labels, data={"a": "b"}), namespace
            )

    @staticmethod
    def names(items):
        return tuple(item["metadata"]["name"] for item in items)

    def test_pages_are_fetched_as_they_are_reached(self, client, proxy, namespace):
        items = client(proxy.kubeconfig()).list(CONFIG_MAPS, namespace)
        first = next(items)
        assert len(proxy.requests) == 1
        assert (first["apiVersion"], first["kind"]) == ("v1", "ConfigMap")
        assert "managedFields" not in first["metadata"]
        assert self.names([first, *items]) == self.NAMES

    def test_selectors_and_metadata_only(self, client, namespace):
        found = client().list(
            CONFIG_MAPS,
            namespace,
            selector="name in (map-1, map-2)",
            field_selector="metadata.name!=map-2",
            metadata_only=True,
        )
        assert [(i["kind"], i["metadata"]["name"], "data" in i) for i in found] == [
            ("ConfigMap", "map-1", False)
        ]

    def test_an_expiry_with_no_new_token_starts_again(self, client, proxy, namespace):
        proxy.fail(api_status(410, "too old"), after=2, times=1)
        assert self.names(client(proxy.kubeconfig()).list(CONFIG_MAPS, namespace)) == self.NAMES

    def test_a_list_that_always_expires_is_an_error(self, client, proxy, namespace):
        proxy.fail(api_status(410, "too old"), when=lambda request: "continue" in request.path)
        error = failure(list, client(proxy.kubeconfig()).list(CONFIG_MAPS, namespace))
        assert error.reason_code == "expired"

    def test_a_cache_that_repeats_a_page_is_an_error(self, client, proxy, namespace):
        proxy.fail(answer(200, {"items": [], "metadata": {"continue": "again"}}))
        error = failure(list, client(proxy.kubeconfig()).list(CONFIG_MAPS, namespace))
        assert "same page" in str(error)


@pytest.mark.scenario
def test_the_table_of_kinds_agrees_with_the_server(client):
    connection = client()
    served = {each: connection.served(each.group, each.plural) for each in BUILTINS}
    compared = {ours: theirs for ours, theirs in served.items() if theirs}
    assert len(compared) >= 50
    for ours, theirs in compared.items():
        assert (ours.kind, ours.namespaced) == (theirs.kind, theirs.namespaced)
        assert set(ours.aliases) <= set(theirs.aliases)


@pytest.mark.parametrize("aggregated", [True, False])
def test_discovery_finds_custom_resources(cluster, client, proxy, aggregated):
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "zoo.example.com",
        "scope": "Cluster",
        "names": {"plural": "geese", "kind": "Goose", "shortNames": ["gs"]},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    api = "apiextensions.k8s.io/v1"
    cluster.apply(manifest(api, "CustomResourceDefinition", "geese.zoo.example.com", spec=spec))
    cluster.wait_for(lambda: client().served("zoo.example.com", "geese"))
    if not aggregated:
        proxy.fail(answer(200, cluster.get("/apis")), when=lambda request: request.path == "/apis")
    connection = client(proxy.kubeconfig())
    geese = Resource("zoo.example.com", "v1", "geese", "Goose", namespaced=False)
    for name in ("gs", "Goose", "geese.zoo.example.com", "geese.v1.zoo.example.com"):
        assert connection.resolve(name) == geese
    assert connection.resource_for("zoo.example.com/v1", "Goose") == geese
    assert connection.resource_for("zoo.example.com/v2", "Goose") is None
    assert connection.served("zoo.example.com", "ducks") is None
    assert not connection.serves_group("farm.example.com")
    with pytest.raises(InputError, match="no resource type"):
        connection.resolve("ducks.zoo.example.com")


def test_built_in_types_need_no_request(client, proxy):
    connection = client(proxy.kubeconfig())
    for name in ("deploy", "Deployment", "deployments.apps", "deployment.v1.apps"):
        assert connection.resolve(name) == builtin("Deployment")
    assert proxy.requests == []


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


def test_verbose_logs_requests_and_no_credential(cluster, client, capsys):
    client(verbose=True).version()
    assert re.fullmatch(rf"GET {cluster.server}/version 200 in \d+ ms\n", capsys.readouterr().err)
    client().version()
    assert capsys.readouterr().err == ""
