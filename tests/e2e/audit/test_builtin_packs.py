"""The built-in packs check admitted pods."""

from tests.builders import (
    PRIVILEGED,
    RESTRICTED_CONTAINER,
    RESTRICTED_POD,
    deployment,
    manifest,
    validating_policy,
)
from tests.e2e.audit.packs import pack_flags
from tests.e2e.mutators import inject_agent
from tests.e2e.results import levels, only_workload
from tests.sandbox.cluster import rule
from tests.sandbox.webhooks import Deny

HARDENED = {"securityContext": RESTRICTED_CONTAINER}
BASELINE = ("--policy-pack", "baseline")


def test_a_template_that_admission_fixes_passes(audit, webhooks):
    webhooks.mutating("hardener", lambda pod, _: pod["spec"].update(securityContext=RESTRICTED_POD))
    assert audit(deployment(app=HARDENED), "--policy-pack", "restricted").code == 0


def test_a_refused_pod_fails_and_a_policy_error_still_shows(audit, webhooks, tmp_path):
    def deny(pod, request):
        raise Deny("not today")

    webhooks.validating("guard", deny)
    result = audit(deployment(), *BASELINE)
    assert (result.code, only_workload(result)["status"]) == (1, "denied")
    result = audit(
        deployment(), *pack_flags(tmp_path, validating_policy("throws", "object.absent"))
    )
    assert (result.code, only_workload(result)["status"]) == (2, "denied")


def test_a_missing_namespace_needs_an_explicit_stand_in(secaudit, namespace):
    arguments = ("audit", "-f", "-", "-n", "not-yet")
    result = secaudit(*arguments, stdin=deployment())
    assert result.code == 2
    assert "--stand-in-namespace" in result.out
    assert secaudit(*arguments, "--stand-in-namespace", namespace, stdin=deployment()).code == 0


def test_running_pods_are_judged_with_the_view_role(secaudit, cluster, namespace, webhooks):
    hook = webhooks.mutating("injector", inject_agent)
    cluster.apply(deployment(replicas=2), namespace)
    cluster.pods(namespace, "app=web", at_least=2)
    webhooks.remove(hook)
    arguments = ("audit", "-n", namespace, "-o", "json", *BASELINE)
    assert secaudit(*arguments).code == 0
    viewer = cluster.user(namespace, role="view")
    result = secaudit(*arguments, "--running", kubeconfig=viewer.kubeconfig)
    assert (result.code, levels(only_workload(result))) == (1, ["mandatory baseline/privileged"])


def test_a_live_pod_with_no_template_is_taken_as_it_is(secaudit, cluster, namespace):
    spec = deployment(app=PRIVILEGED)["spec"]["template"]["spec"]
    cluster.create(manifest("v1", "Pod", "debug", spec=spec), namespace)
    audited = only_workload(secaudit("audit", "-n", namespace, "-o", "json"))
    assert (audited["kind"], levels(audited)) == ("Pod", ["mandatory baseline/privileged"])


def test_without_the_crd_a_tenant_needs_no_right_to_groups(audit, cluster, namespace):
    user = cluster.user(namespace, rules=[rule("create", "pods")])
    assert audit(deployment(), *BASELINE, kubeconfig=user.kubeconfig).code == 0
