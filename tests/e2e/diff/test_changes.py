"""Each change has the right path, severity and consequence.

A docstring such as `istio/istio#20409` names the public report that a test reproduces.
"""

import pytest

from tests.builders import container, deployment
from tests.e2e.mutators import annotate, innocent, strip, strip_apparmor
from tests.e2e.results import APPARMOR, only_workload, rows
from tests.sandbox.webhooks import Webhooks, creating


def test_cilium_loses_its_apparmor_profile(cluster, secaudit, shared_data):
    """intel/intel-device-plugins-for-kubernetes#1943"""
    chart = str(shared_data / "manifests" / "cilium-1.16.5.yaml")
    assert secaudit("diff", "-f", chart).code == 0
    with Webhooks(cluster, "kube-system") as webhooks:
        only_cilium = {"objectSelector": {"matchLabels": {"k8s-app": "cilium"}}}
        webhooks.mutating("sgx", strip_apparmor, **only_cilium)
        from_file = secaudit("diff", "-f", chart, "-o", "json")
        cluster.kubectl("apply", "-f", chart)
        try:
            live = secaudit("diff", "ds/cilium", "-n", "kube-system", "-o", "json")
        finally:
            cluster.kubectl("delete", "--wait=false", "-f", chart)
    for result in (from_file, live):
        found = {(w["kind"], w["name"]): rows(w) for w in result.json["workloads"] if w["changes"]}
        assert found == {
            ("DaemonSet", "cilium"): [("high", "removed", APPARMOR, "sgx.example.com")]
        }
        assert result.code == 1


@pytest.mark.scenario
def test_a_sidecar_that_loses_its_restart_policy_blocks_start_up(webhooks, diff):
    """aws/aws-app-mesh-controller-for-k8s#774"""
    webhooks.mutating("mesh", strip("initContainers", 0, "restartPolicy"))
    workload = only_workload(
        diff(deployment(initContainers=[container("logs", restartPolicy="Always")]))
    )
    path = "spec.initContainers[logs].restartPolicy"
    assert rows(workload) == [("medium", "removed", path, "mesh.example.com")]
    assert "blocks start-up for ever" in workload["changes"][0]["message"]


def test_order_matters_for_env_and_init_containers_only(webhooks, diff):
    """DataDog/datadog-agent#12820"""

    def reorder(pod, _request):
        spec = pod["spec"]
        spec["containers"][0]["env"].append({"name": "HOST", "value": "agent"})
        spec["initContainers"][0]["env"].reverse()
        spec["initContainers"].reverse()
        spec["volumes"].reverse()

    webhooks.mutating("agent", reorder)
    url, host = {"name": "URL", "value": "http://$(HOST)"}, {"name": "HOST", "value": "db"}
    workload = deployment(
        app={"env": [url]},
        initContainers=[container("first", env=[host, url]), container("second")],
        volumes=[{"name": "a"}, {"name": "b"}],
    )
    found = only_workload(diff(workload, "--replay=all"))
    assert rows(found) == [
        ("medium", "added", "spec.containers[app].env[HOST]", "agent.example.com"),
        ("medium", "moved", "spec.initContainers[first]", "agent.example.com"),
        ("medium", "moved", "spec.initContainers[first].env[HOST]", "agent.example.com"),
    ]
    assert "will not expand" in found["changes"][0]["message"]
    assert "will not expand" in found["changes"][2]["message"]


def test_a_token_turned_off_too_late_is_still_mounted(webhooks, diff):
    """kyverno/kyverno#3236"""
    webhooks.mutating(
        "policy", lambda pod, _: pod["spec"].update(automountServiceAccountToken=False)
    )
    workload = only_workload(diff(deployment()))
    assert rows(workload) == [
        ("low", "added", "spec.automountServiceAccountToken", "policy.example.com")
    ]
    assert "still mounted" in workload["changes"][0]["message"]


def test_an_annotation_that_lifts_apparmor_is_high(webhooks, diff):
    key = "container.apparmor.security.beta.kubernetes.io/app"
    webhooks.mutating("lax", annotate(key, "unconfined"))
    assert rows(only_workload(diff(deployment()))) == [
        ("high", "added", f'metadata.annotations["{key}"]', "lax.example.com")
    ]


def test_a_lost_probe_is_not_explained_by_its_handler(webhooks, diff):
    webhooks.mutating("lax", strip("containers", 0, "livenessProbe"))
    (change,) = only_workload(diff(deployment(app={"livenessProbe": {"grpc": {"port": 80}}})))[
        "changes"
    ]
    assert change["message"] == "A container that hangs is never restarted."


def test_a_list_that_comes_back_as_null_is_removed(webhooks, diff):
    webhooks.mutating("bystander", innocent)
    webhooks.mutating("lax", strip("volumes", 0, "projected", "sources"))
    volume = {"name": "all", "projected": {"sources": [{"secret": {"name": "a"}}]}}
    assert rows(only_workload(diff(deployment(volumes=[volume]), "--replay=all"))) == [
        ("medium", "removed", "spec.volumes[all].projected.sources", "lax.example.com")
    ]


def test_a_pods_webhook_does_not_soften_what_the_workloads_did(webhooks, diff):
    def reset(workload, _request):
        del workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]

    webhooks.mutating("resetter", reset, rules=creating("deployments", "apps"))
    webhooks.mutating("tuner", lambda pod, _: pod["spec"].update(terminationGracePeriodSeconds=40))
    path = "spec.terminationGracePeriodSeconds"
    assert rows(only_workload(diff(deployment(terminationGracePeriodSeconds=600)))) == [
        ("medium", "changed", path, "resetter.example.com"),
        ("low", "changed", path, "tuner.example.com"),
    ]
