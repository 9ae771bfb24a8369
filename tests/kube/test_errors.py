"""What an error from the real server tells its caller."""

from kubectl_secaudit.kube.errors import ApiError
from kubectl_secaudit.kube.resources import builtin
from tests.kube.scenes import POD, PODS, failure
from tests.sandbox.cluster import rule


def test_an_error_carries_the_servers_status(client, namespace):
    error = failure(client().dry_run_create, PODS, namespace, POD | {"spec": {"containers": []}})
    assert isinstance(error, ApiError)
    assert (error.status, error.reason, error.reason_code) == (422, "Invalid", "invalid")
    assert [cause["field"] for cause in error.causes] == ["spec.containers"]
    assert error.audit_id


def test_a_403_names_the_missing_right(cluster, client, namespace):
    user = cluster.user(namespace, rules=[rule("get", "pods")])
    limited = client(user.kubeconfig)
    error = failure(list, limited.list(builtin("Deployment"), namespace))
    assert error.reason_code == "forbidden"
    assert f'"{user.name}" cannot list deployments.apps in namespace {namespace};' in str(error)
    error = failure(list, limited.list(builtin("Node")))
    assert error.missing_right == "list nodes at the cluster scope"
    assert limited.feature_gates() is None
