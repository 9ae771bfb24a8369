"""What a real server says that it serves."""

import pytest

from kubectl_secaudit.kube.resources import Resource, builtin
from kubectl_secaudit.model.errors import InputError
from tests.builders import manifest
from tests.kube.scenes import POD, failure
from tests.sandbox.commands import Secaudit
from tests.sandbox.faulty_proxy import answer


@pytest.mark.scenario
def test_version_and_gates(cluster, client):
    assert client().version() == cluster.version
    assert set(client().feature_gates().values()) == {True, False}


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


@pytest.mark.slow
def test_an_aggregated_api_that_is_down_is_unknown_and_harms_nothing_else(new_cluster, client):
    own = new_cluster(controllers=())
    spec = {
        "group": "down.example.com",
        "version": "v1",
        "service": {"namespace": "default", "name": "absent"},
        "groupPriorityMinimum": 20000,
        "versionPriority": 1,
    }
    own.create(
        manifest("apiregistration.k8s.io/v1", "APIService", "v1.down.example.com", spec=spec)
    )
    own.wait_for(lambda: client(own.kubeconfig).serves_group("down.example.com"))
    connection = client(own.kubeconfig)
    assert "is not available" in str(failure(connection.served, "down.example.com", "things"))
    assert "Cannot tell" in str(failure(connection.resolve, "things"))
    assert connection.served("apps", "deployments").kind == "Deployment"
    assert connection.served("absent.example.com", "things") is None
    assert Secaudit(own.kubeconfig)("diff", "-f", "-", stdin=POD).code == 0
