"""The advice for a webhook that does harm: its likely cause, and how to exclude pods."""

import json

import pytest

from kubectl_secaudit.model.change_checks import ChangeCheck
from tests.builders import ENFORCE, UNCONFINED, container, deployment
from tests.e2e.mutators import annotate, innocent, strip_apparmor
from tests.e2e.results import only_workload, rows, source
from tests.sandbox.webhooks import creating

UNCONFINED_WEB = deployment(securityContext=UNCONFINED)


def test_the_suggested_selector_excludes_the_workload(webhooks, diff):
    hook = webhooks.mutating("guilty", strip_apparmor)
    (advice,) = diff(UNCONFINED_WEB).json["advice"]
    webhooks.update(hook, **advice["exclusion"])
    report = diff(UNCONFINED_WEB, deployment("other", securityContext=UNCONFINED)).json
    assert [w["name"] for w in report["workloads"] if w["changes"]] == ["other"]


def test_a_webhook_that_keeps_newer_fields_is_no_old_build(webhooks, diff):
    webhooks.mutating("guilty", strip_apparmor)
    newer = deployment(securityContext={**UNCONFINED, "seLinuxChangePolicy": "Recursive"})
    assert diff(newer).json["advice"][0]["diagnosis"] is None


@pytest.mark.netns
def test_a_real_old_build_is_named_beside_an_innocent_webhook(webhooks, old_webhook, diff):
    webhooks.mutating("bystander", annotate("seen"), service=True)
    old_webhook("old.example.com", service=True)
    result = diff(UNCONFINED_WEB)
    assert (source(result)["name"], source(result)["evidence"]) == ("old.example.com", "replay")
    assert result.json["advice"][0]["fitsBuildBefore"] == "v0.30"


@pytest.mark.scenario
def test_a_replaced_security_context_is_no_old_build(webhooks, diff):
    """istio/istio#20409"""
    webhooks.mutating("mesh", lambda pod, _: pod["spec"].update(securityContext={"fsGroup": 1337}))
    result = diff(deployment(securityContext={"runAsUser": 1000}))
    assert rows(only_workload(result)) == [
        ("high", "removed", "spec.securityContext.runAsUser", "mesh.example.com"),
        ("low", "added", "spec.securityContext.fsGroup", "mesh.example.com"),
    ]
    assert "k8s.io/api" not in result.out


def test_two_webhooks_of_one_name_are_told_apart(webhooks, namespace, diff):
    webhooks.mutating("mpod.kb.io", innocent, configuration=f"a-innocent-{namespace}")
    webhooks.mutating("mpod.kb.io", strip_apparmor, configuration=f"z-guilty-{namespace}")
    workload = deployment(securityContext=UNCONFINED)
    assert diff(workload).json["advice"] == []
    (advice,) = diff(workload, "--replay=all").json["advice"]
    assert "z-guilty" in advice["fix"]


ESCALATES = {"securityContext": {"allowPrivilegeEscalation": True}}
WRITE_OR_ACCEPT = ChangeCheck.SECURITY_SETTING_REPLACED.next_step


def harden(pod, _request):
    context = pod["spec"]["containers"][0].setdefault("securityContext", {})
    context["allowPrivilegeEscalation"] = False


def mesh_that_strips(pod, request):
    strip_apparmor(pod, request)
    if pod["metadata"]["labels"]["app"] == "meshed":
        pod["spec"]["containers"][0]["env"] = [{"name": "ROLE", "value": "reader"}]
        pod["spec"]["containers"].append(container("proxy"))


def test_a_hardened_value_gets_no_exclusion(webhooks, diff):
    webhooks.mutating("engine", harden)
    (advice,) = diff(deployment(app=ESCALATES)).json["advice"]
    assert (advice["fix"], advice["exclusion"]) == (WRITE_OR_ACCEPT, None)


def test_a_source_that_hardens_and_strips_gets_both_and_each_finding_its_own(
    webhooks, secaudit, namespace, diff
):
    webhooks.mutating("engine", lambda *both: (harden(*both), strip_apparmor(*both)))
    webhooks.validating("judge", innocent)
    workloads = UNCONFINED_WEB, deployment("api", app=ESCALATES)
    (advice,) = diff(*workloads).json["advice"]
    assert advice["exclusion"]["objectSelector"]["matchExpressions"][0]["values"] == ["web"]
    assert f"For securityContext.allowPrivilegeEscalation: {WRITE_OR_ACCEPT}" in advice["fix"]
    assert "also validated by judge.example.com" in advice["fix"]
    flags = ("-f", "-", "-n", namespace, "-o", "sarif")
    results = secaudit.in_process("diff", *flags, stdin=list(workloads)).json["runs"][0]["results"]
    fixes = [each["message"]["text"].partition("Fix: ")[2] for each in results]
    hardened, lost = sorted(filter(None, fixes), key=len)
    assert hardened == WRITE_OR_ACCEPT
    assert "gives them: setting securityContext.allowPrivilegeEscalation." in lost

    table = secaudit.in_process("diff", *flags[:-2], "--replay=all", stdin=list(workloads)).out
    of_api, of_web = (" ".join(each.split()) for each in table.split("Deployment ")[1:3])
    assert ("/api " in of_api, WRITE_OR_ACCEPT in of_api, "selector" in of_api) == (
        True,
        True,
        False,
    )
    assert (WRITE_OR_ACCEPT in of_web, "give it this selector" in of_web) == (False, True)
    comment = secaudit.in_process("diff", *flags[:-1], "markdown", stdin=list(workloads)).out
    assert f"check `security-setting-replaced`: {WRITE_OR_ACCEPT}" in comment
    assert f"The selector: `{json.dumps(advice['exclusion'])}`" in comment


def test_what_is_lost_is_that_of_every_pod_that_the_selector_takes_out(webhooks, diff):
    hook = webhooks.mutating("mesh", mesh_that_strips)
    workloads = UNCONFINED_WEB, deployment("meshed")
    (advice,) = diff(*workloads).json["advice"]
    assert "every pod with the label app=web" in advice["fix"]
    assert "The webhook was not seen to give them anything else." in advice["fix"]

    # A webhook that also sees workloads is excluded by namespace.
    rules = creating("pods") + creating("daemonsets", "apps")
    webhooks.update(hook, rules=rules, namespaceSelector={})
    (advice,) = diff(*workloads).json["advice"]
    assert list(advice["exclusion"]) == ["namespaceSelector"]
    assert "They would lose what it gives them: container proxy; variable ROLE." in advice["fix"]
    assert "other kinds of objects" in advice["fix"]


@pytest.mark.parametrize("key", ["kubernetes.io/metadata.name", "mesh-only"])
def test_no_selector_switches_the_webhook_off(cluster, namespace, webhooks, diff, key):
    cluster.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {key: namespace}}})
    webhooks.mutating(
        "guilty",
        strip_apparmor,
        objectSelector={"matchLabels": {"app": "web"}},
        namespaceSelector={"matchLabels": {key: namespace}},
    )
    (advice,) = diff(UNCONFINED_WEB).json["advice"]
    assert advice["exclusion"] is None
    assert "would switch it off altogether" in advice["fix"]


def test_what_is_not_proven_is_not_called_nothing(cluster, namespace, webhooks, diff):
    def guilty(pod, request):
        strip_apparmor(pod, request)
        pod["metadata"]["labels"]["request"] = request["uid"]

    webhooks.mutating("guilty", guilty)
    webhooks.mutating("bystander", innocent)
    (advice,) = diff(UNCONFINED_WEB, "--replay=all").json["advice"]
    assert "label request" in advice["fix"]
    assert "anything else" not in advice["fix"]


def test_an_injection_that_gets_the_pod_denied_is_not_simply_to_be_accepted(
    cluster, namespace, webhooks, diff
):
    cluster.patch(
        f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {ENFORCE: "baseline"}}}
    )
    privileged = container("proxy", securityContext={"privileged": True})
    webhooks.mutating("mesh", lambda pod, _: pod["spec"]["containers"].append(privileged))
    (advice,) = diff(deployment(), "--replay=all").json["advice"]
    assert advice["exclusion"] is None
    assert advice["fix"].startswith("This change gets the pod denied.")
