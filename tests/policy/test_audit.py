"""The built-in packs on admitted pods."""

import pytest

from tests.policy.samples import (
    HARDENED,
    HARDENED_POD,
    PRIVILEGED,
    deployment,
    inject_agent,
    levels,
    only,
    pack_flags,
    policy,
    workload,
)
from tests.sandbox.cluster import manifest, rule
from tests.sandbox.webhooks import Deny

BASELINE = ("--policy-pack", "baseline")


@pytest.mark.scenario
def test_an_injected_privileged_sidecar_fails_with_its_webhook_named(audit, webhooks):
    assert audit(deployment()).code == 0
    webhooks.mutating("injector", inject_agent)
    result = audit(deployment())
    assert result.code == 1
    assert levels(workload(result)) == [
        "mandatory baseline/privileged",
        "advisory admission/field-added-or-replaced",
    ]
    violation = workload(result)["violations"][0]
    assert violation["path"] == "spec.containers[agent].securityContext.privileged"
    assert violation["introducedBy"]["name"] == "injector.example.com"


def test_the_templates_own_fault_is_laid_on_nobody(audit, webhooks):
    webhooks.mutating("injector", inject_agent)
    violations = workload(audit(deployment(container=PRIVILEGED), *BASELINE))["violations"]
    assert {each["path"].split(".")[1]: bool(each["introducedBy"]) for each in violations} == {
        "containers[agent]": True,
        "containers[app]": False,
    }


def test_a_loss_elsewhere_in_the_pod_is_traced_among_several_webhooks(audit, webhooks):
    webhooks.mutating("labels", lambda pod, request: pod["metadata"]["labels"].update(seen="yes"))
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("seccompProfile"))
    hardened = deployment(container=HARDENED, securityContext=HARDENED_POD)
    result = audit(hardened, "--policy-pack", "restricted", "--replay", "all")
    violation = only(workload(result)["violations"])
    assert violation["policy"] == "seccompProfile_restricted"
    assert violation["introducedBy"]["name"] == "old.example.com"

    unproven = only(workload(audit(hardened, "--policy-pack", "restricted"))["violations"])
    assert unproven["introducedBy"]["name"] is None
    assert "old.example.com" in unproven["introducedBy"]["candidates"]


def test_the_webhook_that_raises_an_injected_container_is_named_and_not_the_injector(
    audit, webhooks
):
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append({"name": "agent", "image": "a"})
    )
    webhooks.mutating("raiser", lambda pod, _: pod["spec"]["containers"][-1].update(PRIVILEGED))
    violation = only(workload(audit(deployment(), *BASELINE, "--replay", "all"))["violations"])
    assert violation["introducedBy"]["name"] == "raiser.example.com"


def test_a_template_that_admission_mends_passes(audit, webhooks):
    webhooks.mutating("hardener", lambda pod, _: pod["spec"].update(securityContext=HARDENED_POD))
    assert audit(deployment(container=HARDENED), "--policy-pack", "restricted").code == 0


def test_a_refused_pod_fails_and_a_policy_error_still_shows(audit, webhooks, tmp_path):
    def refuse(pod, request):
        raise Deny("not today")

    webhooks.validating("guard", refuse)
    result = audit(deployment(), *BASELINE)
    assert (result.code, workload(result)["status"]) == (1, "denied")
    result = audit(deployment(), *pack_flags(tmp_path, policy("throws", "object.absent")))
    assert (result.code, workload(result)["status"]) == (2, "denied")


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
    assert (result.code, levels(workload(result))) == (1, ["mandatory baseline/privileged"])


def test_a_live_pod_with_no_template_is_taken_as_it_is(secaudit, cluster, namespace):
    spec = deployment(container=PRIVILEGED)["spec"]["template"]["spec"]
    cluster.create(manifest("v1", "Pod", "debug", spec=spec), namespace)
    audited = workload(secaudit("audit", "-n", namespace, "-o", "json"))
    assert (audited["kind"], levels(audited)) == ("Pod", ["mandatory baseline/privileged"])


def test_without_the_crd_a_tenant_needs_no_right_to_groups(audit, cluster, namespace):
    tenant = cluster.user(namespace, rules=[rule("create", "pods")])
    assert audit(deployment(), *BASELINE, kubeconfig=tenant.kubeconfig).code == 0


def adding(capability):
    def add(pod, request):
        context = pod["spec"]["containers"][-1].setdefault("securityContext", {})
        context.setdefault("capabilities", {}).setdefault("add", []).append(capability)

    return add


def inject_admin(pod, request):
    pod["spec"]["containers"].append({"name": "agent", "image": "a"})
    adding("SYS_ADMIN")(pod, request)


@pytest.mark.parametrize(
    "hooks",
    [
        {"guilty": adding("SYS_ADMIN"), "harmless": adding("CHOWN")},
        {"harmless": adding("CHOWN"), "guilty": adding("SYS_ADMIN")},
        {"guilty": inject_admin, "harmless": adding("CHOWN")},
        {
            "guilty": lambda pod, _: pod["spec"]["volumes"].append(
                {"name": "root", "hostPath": {"path": "/"}}
            ),
            "harmless": lambda pod, _: pod["spec"]["volumes"][-1]["hostPath"].update(
                type="Directory"
            ),
        },
    ],
)
def test_a_harmless_edit_of_the_offending_field_is_not_blamed(audit, webhooks, hooks):
    for name, function in hooks.items():
        webhooks.mutating(name, function)
    violation = only(workload(audit(deployment(), *BASELINE, "--replay", "all"))["violations"])
    assert violation["introducedBy"]["name"] == "guilty.example.com"


def test_an_injector_is_not_blamed_alone_for_what_its_container_no_longer_inherits(audit, webhooks):
    agent = {"name": "agent", "image": "a", **HARDENED}
    webhooks.mutating("injector", lambda pod, _: pod["spec"]["containers"].append(agent))
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("seccompProfile"))
    hardened = deployment(container=HARDENED, securityContext=HARDENED_POD)
    result = audit(hardened, "--policy-pack", "restricted", "--replay", "all")
    of_agent, of_app = (each["introducedBy"] for each in workload(result)["violations"])
    assert of_app["name"] == "old.example.com"
    assert of_agent["candidates"] == ["injector.example.com", "old.example.com"]


def test_a_default_that_follows_from_a_webhooks_change_is_laid_on_the_webhook(audit, webhooks):
    webhooks.mutating("host", lambda pod, _: pod["spec"].update(hostNetwork=True))
    result = audit(deployment(container={"ports": [{"containerPort": 80}]}), *BASELINE)
    assert {v["policy"]: v["introducedBy"]["name"] for v in workload(result)["violations"]} == {
        "hostNamespaces": "host.example.com",
        "hostPorts": "host.example.com",
    }
