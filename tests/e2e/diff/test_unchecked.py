"""A pod that could not be tried is unchecked, and never passes as clean."""

import pytest

from tests.builders import deployment, manifest
from tests.e2e.mutators import innocent
from tests.e2e.results import only_workload, verdict
from tests.sandbox.faulty_proxy import FaultyProxy, html


def set_quota(cluster, namespace, hard):
    quota = cluster.apply(manifest("v1", "ResourceQuota", "quota", spec={"hard": hard}), namespace)
    cluster.set_status(quota, {"hard": hard, "used": dict.fromkeys(hard, "0")})


@pytest.mark.parametrize(
    ("hard", "expected"),
    [
        ({"pods": "0"}, (2, "unchecked", "quota-full")),
        ({"limits.cpu": "1"}, (1, "denied", "quota-denied")),
    ],
)
def test_a_full_quota_says_nothing_of_the_template(cluster, namespace, diff, hard, expected):
    set_quota(cluster, namespace, hard)
    first, second = diff(deployment()), diff(deployment())
    assert verdict(first) == expected
    assert first.out == second.out


def test_a_terminating_namespace(cluster, namespace, diff):
    holder = manifest("v1", "ConfigMap", "holder", metadata={"finalizers": ["example.com/hold"]})
    cluster.apply(holder, namespace)
    cluster.delete(f"/api/v1/namespaces/{namespace}")
    cluster.wait_for(
        lambda: verdict(diff(deployment())) == (2, "unchecked", "namespace-terminating")
    )


def test_a_webhook_that_is_down(webhooks, diff):
    webhooks.mutating("down", innocent, down=True)
    result = diff(deployment())
    assert verdict(result) == (2, "unchecked", "webhook-down")
    assert "down.example.com" in only_workload(result)["reason"]


def test_a_fault_in_the_workloads_own_dry_run_is_no_pass(cluster, diff):
    with FaultyProxy(cluster) as proxy:
        proxy.fail(html(403), when=lambda request: "/deployments?" in request.path)
        result = diff(deployment(), kubeconfig=proxy.kubeconfig())
    assert (result.code, only_workload(result)["status"]) == (2, "unchecked")
