"""The real pod is sent by a controller, whom admission may treat differently from the caller."""

import json

import pytest

from tests.builders import ENFORCE, PRIVILEGED, deployment, manifest, pod, validating_policy
from tests.e2e.mutators import innocent
from tests.e2e.results import assumed, only_workload, verdict

IS_CONTROLLER = "request.userInfo.username.startsWith('system:serviceaccount:kube-system:')"
DENIED = (1, "denied", "policy-denied")


@pytest.fixture
def enforce(cluster, namespace):
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    made = []

    def add(expression):
        policy = validating_policy(namespace, expression, match=here)
        spec = {"policyName": namespace, "validationActions": ["Deny"]}
        binding = manifest(policy["apiVersion"], f"{policy['kind']}Binding", namespace, spec=spec)
        made.extend(cluster.apply(obj) for obj in (policy, binding))

    yield add
    for obj in made:
        cluster.delete(obj)


def test_a_policy_that_denies_only_the_controller(cluster, diff, enforce):
    enforce(f"!{IS_CONTROLLER} || !has(object.spec.hostPID)")
    risky = deployment(hostPID=True)
    cluster.wait_for(lambda: verdict(diff(risky, "--as-controller")) == DENIED)
    assert verdict(diff(risky)) == DENIED
    assert diff(deployment(), pod("bare", hostPID=True), "--strict").code == 0


def test_a_policy_that_denies_only_the_caller(cluster, diff, enforce):
    enforce(IS_CONTROLLER)
    cluster.wait_for(lambda: verdict(diff(pod())) == DENIED)
    result = diff(deployment())
    assert (verdict(result), assumed(only_workload(result))) == (
        (0, "admitted", None),
        ["caller-differs"],
    )
    assert diff(deployment(), "--as-controller", "--strict").code == 0


def test_a_policy_that_asks_the_authorizer_is_an_assumption(cluster, diff, enforce):
    enforce("authorizer.group('').resource('secrets').check('delete').allowed()")
    assert assumed(only_workload(diff(deployment()))) == ["caller-differs"]


def test_a_validating_webhook_gets_the_note(webhooks, diff):
    assert "--as-controller" not in diff(deployment()).out
    webhooks.validating("policy", innocent)
    result = diff(deployment())
    assert "--as-controller" in " ".join(result.json["notes"])
    assert result.json["summary"]["clean"] == 1


@pytest.mark.slow
def test_a_pod_security_exemption(new_cluster, secaudit, tmp_path):
    exempt = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "exemptions": {"usernames": ["admin"]},
    }
    config = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "PodSecurity", "configuration": exempt}],
    }
    (tmp_path / "admission.json").write_text(json.dumps(config))
    flag = f"--admission-control-config-file={tmp_path / 'admission.json'}"
    cluster = new_cluster(controllers=(), flags=[flag])
    namespace = cluster.make_namespace(labels={ENFORCE: "baseline"})

    def diff(obj, *flags):
        words = ("diff", "-n", namespace, "-f", "-", "-o", "json", *flags)
        return secaudit.in_process(*words, stdin=obj, kubeconfig=cluster.kubeconfig)

    risky = deployment(app=PRIVILEGED)
    assert verdict(diff(risky)) == (0, "admitted", None)
    assert assumed(only_workload(diff(risky))) == ["pod-security-exempt"]
    relabelled = manifest("v1", "Namespace", namespace, metadata={"labels": {"version": "2"}})
    assert assumed(only_workload(diff([relabelled, risky]))) == ["pod-security-exempt"]
    assert assumed(only_workload(diff(deployment()))) == []
    assert verdict(diff(risky, "--as-controller")) == (1, "denied", "pod-security")
