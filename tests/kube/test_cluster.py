"""Reads, dry-runs and access reviews on a real server."""

import pytest

from kubectl_secaudit import __version__
from kubectl_secaudit.kube import cluster as cluster_module
from tests.builders import manifest
from tests.kube.scenes import CONFIG_MAPS, POD, PODS, failure, statuses
from tests.sandbox.cluster import rule
from tests.sandbox.faulty_proxy import answer, api_status


@pytest.mark.scenario
def test_a_dry_run_is_admitted_logged_under_our_id_and_not_stored(cluster, client, namespace):
    pod = POD | {"spec": POD["spec"] | {"bogus": 1, "naïve": 2}}
    reply = client().dry_run_create(PODS, namespace, pod)
    assert reply.object["spec"]["dnsPolicy"] == "ClusterFirst"
    assert reply.warnings == ('unknown field "spec.bogus"', 'unknown field "spec.naïve"')
    assert not cluster.exists(f"/api/v1/namespaces/{namespace}/pods/web")
    (event,) = cluster.wait_for(
        lambda: [each for each in cluster.plugin_requests() if each["auditID"] == reply.audit_id]
    )
    assert event["userAgent"] == f"kubectl-secaudit/{__version__}"


@pytest.mark.scenario
def test_reviews(cluster, client, namespace):
    user = cluster.user(namespace, rules=[rule("get", "pods")])
    limited, admin = client(user.kubeconfig), client()
    assert limited.whoami()["username"] == user.name
    assert limited.allowed("get", PODS, namespace=namespace)
    assert not limited.allowed("create", PODS, namespace=namespace)
    assert admin.allowed("get", PODS, namespace=namespace, user=user.name)
    assert not admin.allowed("get", PODS, user=user.name)
    assert admin.allowed("get", PODS, user="anyone", groups=["system:masters"])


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


@pytest.mark.slow
def test_an_expired_continue_token_loses_and_repeats_nothing(new_cluster, client, monkeypatch):
    flags = ["--etcd-compaction-interval=300ms", "--watch-cache=false"]
    own = new_cluster(flags=flags, controllers=())
    names = [f"map-{index}" for index in range(6)]
    for name in names:
        own.create(manifest("v1", "ConfigMap", name))
    monkeypatch.setattr(cluster_module, "_PAGE_SIZE", 2)
    items = client(own.kubeconfig).list(CONFIG_MAPS, "default")
    first = next(items)
    path = "/api/v1/namespaces/default/configmaps?limit=2"
    token = own.get(path)["metadata"]["continue"]
    own.wait_for(lambda: own.request("GET", f"{path}&continue={token}", check=False).status == 410)
    assert [item["metadata"]["name"] for item in (first, *items)] == names
    own.wait_for(lambda: 410 in statuses(own))
