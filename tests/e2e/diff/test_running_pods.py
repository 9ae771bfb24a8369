"""--running compares the pods that exist with the templates that made them."""

import pytest

from tests.builders import container, deployment, manifest
from tests.e2e.mutators import annotate, strip
from tests.e2e.results import changes, only_workload, rows


def test_a_pod_made_while_a_webhook_was_down(cluster, namespace, webhooks, diff):
    """Azure/azure-workload-identity#540"""
    down = webhooks.mutating("identity", annotate("identity"), failurePolicy="Ignore", down=True)
    webhooks.mutating("other", annotate("other"))
    cluster.apply(deployment(replicas=1), namespace)
    (early,) = (pod["metadata"]["name"] for pod in cluster.pods(namespace, "app=web"))
    for flag in ("--replay=all", f"--audit-log={cluster.audit_log}"):
        workload = only_workload(diff(flag))
        assert workload["reasonCode"] == "webhook-skipped"
        assert "identity.example.com" in workload["reason"]

    webhooks.remove(down)
    webhooks.mutating("identity", annotate("identity"))
    cluster.apply(deployment(replicas=2), namespace)
    cluster.pods(namespace, "app=web", at_least=2)
    workload = only_workload(diff("--running"))
    found = changes(workload)
    assert early not in found["metadata.annotations.identity"]["pods"]
    assert early in found["metadata.annotations.other"]["pods"]
    assert workload["notes"] == [
        f"Unlike the other pods, {early} did not get metadata.annotations.identity."
    ]


@pytest.mark.scenario
def test_running_pods_are_compared_with_their_own_revision(cluster, namespace, webhooks, diff):
    old = deployment(replicas=1, securityContext={"runAsUser": 1})
    cluster.apply(old, namespace)
    (first,) = cluster.pods(namespace, "app=web")
    pod_path = f"/api/v1/namespaces/{namespace}/pods/{first['metadata']['name']}"
    target = {"kind": "Node", "name": cluster.node}
    cluster.request(
        "POST",
        f"{pod_path}/binding",
        manifest("v1", "Binding", first["metadata"]["name"], target=target),
    )
    cluster.patch(
        f"{pod_path}/ephemeralcontainers", {"spec": {"ephemeralContainers": [container("debug")]}}
    )
    limits = {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}
    cluster.apply(manifest("v1", "LimitRange", "later", spec=limits), namespace)
    viewer = cluster.user(namespace, role="view")
    result = diff("--running", kubeconfig=viewer.kubeconfig)
    assert (result.code, rows(only_workload(result))) == (0, [])

    webhooks.mutating("old", strip("securityContext", "runAsUser"))
    cluster.apply(
        deployment(replicas=1, securityContext={"runAsUser": 2}, app={"image": "app:2"}), namespace
    )
    (second,) = (
        pod
        for pod in cluster.pods(namespace, "app=web", at_least=2)
        if pod["metadata"]["uid"] != first["metadata"]["uid"]
    )
    result = diff("--running", kubeconfig=viewer.kubeconfig)
    (change,) = only_workload(result)["changes"]
    assert (result.code, change["path"], change["before"]) == (
        1,
        "spec.securityContext.runAsUser",
        2,
    )
    assert change["pods"] == [second["metadata"]["name"]]

    (change,) = only_workload(diff("--running"))["changes"]
    assert (change["source"]["name"], change["source"]["candidates"]) == (None, ["old.example.com"])


def test_a_workload_with_no_pods_is_not_called_clean(cluster, namespace, diff):
    cluster.apply(deployment(replicas=0), namespace)
    result = diff("--running")
    assert (result.code, only_workload(result)["reasonCode"]) == (2, "no-running-pods")
