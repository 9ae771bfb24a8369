import pytest

from tests.admission.scenes import container, deployment, only, rows, strip
from tests.sandbox.cluster import manifest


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
    assert (result.code, rows(only(result))) == (0, [])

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
    (change,) = only(result)["changes"]
    assert (result.code, change["path"], change["before"]) == (
        1,
        "spec.securityContext.runAsUser",
        2,
    )
    assert change["pods"] == [second["metadata"]["name"]]

    (change,) = only(diff("--running"))["changes"]
    assert (change["source"]["name"], change["source"]["candidates"]) == (None, ["old.example.com"])


def test_a_workload_with_no_pods_is_not_called_clean(cluster, namespace, diff):
    cluster.apply(deployment(replicas=0), namespace)
    result = diff("--running")
    assert (result.code, only(result)["reasonCode"]) == (2, "no-running-pods")
