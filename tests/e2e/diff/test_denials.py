"""A denied pod has a reason code, and the change that caused the denial is found."""

import pytest

from tests.builders import (
    ENFORCE,
    RESTRICTED_CONTAINER,
    RESTRICTED_POD,
    UNCONFINED,
    container,
    deployment,
    manifest,
)
from tests.e2e.mutators import annotate, innocent, strip, strip_apparmor
from tests.e2e.results import APPARMOR, only_workload, rows, verdict
from tests.sandbox.webhooks import Deny, creating

SLEEPS = {"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}
NAMING = {
    "serviceAccountName": "planned",
    "priorityClassName": "planned",
    "runtimeClassName": "planned",
}


@pytest.mark.scenario
@pytest.mark.parametrize("flag", ["--replay=all", "--replay=off", "--audit-log"])
def test_a_probe_that_loses_its_handler_gets_the_pod_refused(cluster, webhooks, diff, flag):
    """bank-vaults/vault-secrets-webhook#80"""
    webhooks.mutating("vault", strip("containers", 0, "livenessProbe", "grpc"))
    flags = [flag, str(cluster.audit_log)] if flag == "--audit-log" else [flag]
    result = diff(deployment(app={"livenessProbe": {"grpc": {"port": 80}}}), *flags)
    workload = only_workload(result)
    assert (result.code, workload["status"], workload["reasonCode"]) == (1, "denied", "invalid")
    assert "must specify a handler type" in workload["reason"]
    path = "spec.containers[app].livenessProbe.grpc"
    assert rows(workload) == [("medium", "removed", path, "vault.example.com")]
    assert workload["templatePasses"] is True


def test_a_sleep_hook_refused_through_a_webhook(webhooks, diff):
    """Azure/AKS#4657"""
    webhooks.mutating("old", strip("containers", 0, "lifecycle", "preStop", "sleep"))
    workload = only_workload(diff(deployment(app=SLEEPS), "--replay=all"))
    assert workload["status"] == "denied"
    path = "spec.containers[app].lifecycle.preStop.sleep"
    assert rows(workload) == [("medium", "removed", path, "old.example.com")]


@pytest.mark.scenario
def test_injected_parts_get_a_restricted_pod_refused(cluster, namespace, webhooks, diff):
    """DataDog/helm-charts#1307"""

    def inject(pod, _request):
        pod["spec"]["initContainers"] = [container("library")]
        pod["spec"]["volumes"].append({"name": "socket", "hostPath": {"path": "/run/agent"}})

    cluster.patch(
        f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {ENFORCE: "restricted"}}}
    )
    webhooks.mutating("bystander", innocent)
    webhooks.mutating("agent", inject)
    compliant = deployment(
        app={"securityContext": RESTRICTED_CONTAINER}, securityContext=RESTRICTED_POD
    )
    workload = only_workload(diff(compliant, "--replay=all"))
    assert (workload["status"], workload["reasonCode"]) == ("denied", "pod-security")
    assert workload["templatePasses"] is True
    assert rows(workload) == [
        ("low", "added", "spec.initContainers", "agent.example.com"),
        ("low", "added", "spec.volumes[socket]", "agent.example.com"),
    ]
    assert all(change["causedRefusal"] for change in workload["changes"])
    assert "restrictedVolumes" in workload["changes"][1]["message"]
    assert only_workload(diff(deployment(), "--replay=all"))["templatePasses"] is False


def test_a_limit_range_refuses(cluster, namespace, diff):
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    cluster.apply(manifest("v1", "LimitRange", "limits", spec=limits), namespace)
    result = diff(deployment(app={"resources": {"limits": {"cpu": "2"}}}))
    assert verdict(result) == (1, "denied", "limit-range")
    assert only_workload(result)["templatePasses"] is False


@pytest.mark.parametrize("code", [400, 403, 500])
def test_a_denial_is_traced_to_the_change_that_caused_it(webhooks, diff, code):
    def demand_apparmor(pod, _request):
        if "appArmorProfile" not in pod["spec"]["securityContext"]:
            raise Deny(f"no profile in {pod['spec']['containers'][0].get('env')}", code)

    webhooks.mutating("old", strip_apparmor)
    webhooks.validating("guard", demand_apparmor)
    secret = {"env": [{"name": "DB_PASSWORD", "value": "hunter2"}]}
    result = diff(deployment(securityContext=UNCONFINED, app=secret), "--replay=all")
    assert verdict(result) == (1, "denied", "webhook-denied")
    assert rows(only_workload(result)) == [("high", "removed", APPARMOR, "old.example.com")]
    assert only_workload(result)["templatePasses"] is True
    assert "hunter2" not in result.out
    assert only_workload(diff(deployment(), "--replay=all"))["templatePasses"] is False
    assert only_workload(diff(deployment(), "--replay=off"))["templatePasses"] is None


def test_a_validating_policy_refuses_what_a_webhook_did(cluster, namespace, webhooks, diff):
    api = "admissionregistration.k8s.io/v1"
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    spec = {
        "matchConstraints": {"resourceRules": creating("pods"), **here},
        "validations": [{"expression": "has(object.spec.securityContext.appArmorProfile)"}],
    }
    cluster.apply(manifest(api, "ValidatingAdmissionPolicy", namespace, spec=spec))
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    cluster.apply(manifest(api, "ValidatingAdmissionPolicyBinding", namespace, spec=binding))
    webhooks.mutating("old", strip_apparmor)
    workload = deployment(securityContext=UNCONFINED)
    cluster.wait_for(lambda: verdict(diff(workload)) == (1, "denied", "policy-denied"))
    assert only_workload(diff(workload, "--replay=all"))["templatePasses"] is True


def test_a_workload_that_would_itself_be_refused(diff):
    workload = deployment()
    workload["spec"]["selector"] = {"matchLabels": {"app": "other"}}
    result = diff(workload)
    assert verdict(result) == (1, "denied", "invalid")
    assert only_workload(result)["reason"].startswith("The Deployment itself would not be accepted")


@pytest.mark.parametrize("field", NAMING)
def test_a_missing_account_or_class_that_nothing_creates_is_a_denial(diff, field):
    code = f"{field.removesuffix('Name').lower()}-missing"
    assert verdict(diff(deployment(**{field: "planned"}))) == (1, "denied", code)


def test_an_injected_containers_broken_probe_is_not_taken_for_the_authors(webhooks, diff):
    broken = container("side", livenessProbe={"periodSeconds": 3})
    webhooks.mutating("injector", lambda pod, _: pod["spec"]["containers"].insert(0, broken))
    workload = only_workload(diff(deployment(app={"livenessProbe": {"httpGet": {"port": 80}}})))
    assert (workload["status"], workload["changes"]) == ("denied", [])


def test_a_sidecar_that_lacks_the_quotas_limits(cluster, namespace, webhooks, diff):
    hard = {"limits.cpu": "8"}
    quota = cluster.apply(manifest("v1", "ResourceQuota", "quota", spec={"hard": hard}), namespace)
    cluster.set_status(quota, {"hard": hard, "used": {"limits.cpu": "0"}})
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append(container("side"))
    )
    workload = only_workload(
        diff(deployment(app={"resources": {"limits": {"cpu": "1"}}}), "--replay=all")
    )
    assert (workload["reasonCode"], workload["templatePasses"]) == ("quota-denied", True)


def test_a_name_that_is_too_long_is_not_admissions_fault(webhooks, diff):
    webhooks.mutating("other", annotate("seen"))
    workload = only_workload(diff({**deployment("a" * 60), "kind": "StatefulSet"}, "--replay=all"))
    assert workload["status"] == "denied"
    assert workload["templatePasses"] is not True


def test_a_refused_pod_is_rebuilt_from_patches_that_were_made_for_the_servers_own(
    cluster, namespace, webhooks, diff
):
    """The server's pod had a random token volume, and LimitRanger's annotation."""

    def inject(pod, _request):
        pod["metadata"]["annotations"]["injected"] = "yes"
        pod["spec"]["volumes"].insert(0, {"name": "Invalid", "emptyDir": {}})

    limits = {"limits": [{"type": "Container", "default": {"cpu": "1"}}]}
    cluster.apply(manifest("v1", "LimitRange", "limits", spec=limits), namespace)
    webhooks.mutating("injector", inject)
    for flag in (f"--audit-log={cluster.audit_log}", "--replay=all"):
        assert rows(only_workload(diff(deployment(), flag))) == [
            ("low", "added", "metadata.annotations.injected", "injector.example.com"),
            ("low", "added", "spec.volumes[Invalid]", "injector.example.com"),
        ]
