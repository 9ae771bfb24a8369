"""The advice for a webhook that does harm: its likely cause, and how to exclude pods."""

import pytest

from tests.builders import UNCONFINED, deployment
from tests.e2e.mutators import annotate, innocent, strip_apparmor
from tests.e2e.results import only_workload, rows, source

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
