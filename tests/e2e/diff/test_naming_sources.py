"""A change gets a source only with proof. Without proof, every candidate is listed."""

import pytest

from tests.builders import UNCONFINED, container, deployment, manifest
from tests.e2e.mutators import annotate, innocent, label, strip, strip_apparmor
from tests.e2e.results import APPARMOR, changes, only_workload, rows, source, verdict
from tests.sandbox.faulty_proxy import FaultyProxy
from tests.sandbox.webhooks import creating

UNCONFINED_WEB = deployment(securityContext=UNCONFINED)


def test_elimination_needs_every_other_webhook_ruled_out(webhooks, diff):
    webhooks.mutating("by-rule", innocent, rules=creating("configmaps"))
    webhooks.mutating("by-label", innocent, objectSelector={"matchLabels": {"mesh": "on"}})
    never = [{"name": "never", "expression": "object.spec.containers.size() > 5"}]
    webhooks.mutating("by-condition", innocent, matchConditions=never)
    webhooks.mutating("guilty", strip_apparmor)
    found = source(diff(UNCONFINED_WEB))
    assert (found["name"], found["evidence"]) == ("guilty.example.com", "elimination")

    webhooks.mutating("matching", innocent)
    found = source(diff(UNCONFINED_WEB))
    assert (found["type"], found["name"], found["evidence"]) == ("webhook", None, "none")
    assert found["candidates"] == ["guilty.example.com", "matching.example.com"]
    assert "--replay=all" in found["reasons"][0]


def test_a_webhook_that_another_switches_on_is_a_candidate(webhooks, diff):
    webhooks.mutating("labeller", label("mesh"))
    webhooks.mutating("guilty", strip_apparmor, objectSelector={"matchLabels": {"mesh": "yes"}})
    assert source(diff(UNCONFINED_WEB))["candidates"] == [
        "guilty.example.com",
        "labeller.example.com",
    ]
    assert source(diff(UNCONFINED_WEB, "--replay=all"))["name"] == "guilty.example.com"


def test_a_list_that_two_webhooks_fill_is_split_between_them(webhooks, diff):
    for name in ("A", "B"):
        variable = {"name": name, "value": "1"}
        webhooks.mutating(
            name.lower(),
            lambda pod, _, v=variable: pod["spec"]["containers"][0].setdefault("env", []).append(v),
        )
    assert rows(only_workload(diff(deployment(), "--replay=all"))) == [
        ("low", "added", "spec.containers[app].env[A]", "a.example.com"),
        ("low", "added", "spec.containers[app].env[B]", "b.example.com"),
    ]


def test_a_webhook_on_the_workload_itself_is_named(webhooks, diff):
    def on_template(function):
        return lambda workload, request: function(workload["spec"]["template"], request)

    on_deployments = {"rules": creating("deployments", "apps")}
    webhooks.mutating("bystander", innocent, **on_deployments)
    webhooks.mutating("guilty", on_template(strip_apparmor), **on_deployments)
    webhooks.mutating("for-pods", innocent)
    assert rows(only_workload(diff(UNCONFINED_WEB, "--replay=all"))) == [
        ("high", "removed", APPARMOR, "guilty.example.com")
    ]


def add_policy(cluster, namespace, name, expression):
    api, name = cluster.mutating_policy_api, f"{name}-{namespace}"
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}}
    spec = {
        "matchConstraints": {"resourceRules": creating("pods"), **here},
        "reinvocationPolicy": "Never",
        "mutations": [
            {"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}
        ],
    }
    cluster.apply(manifest(api, "MutatingAdmissionPolicy", name, spec=spec))
    cluster.apply(manifest(api, "MutatingAdmissionPolicyBinding", name, spec={"policyName": name}))
    return name


def test_a_mutating_policy_is_named_when_proven(cluster, namespace, webhooks, diff):
    expression = "Object{metadata: Object.metadata{labels: {'team': 'shop'}}}"
    policy = add_policy(cluster, namespace, "team", expression)
    cluster.wait_for(lambda: only_workload(diff(deployment()))["changes"])
    path = "metadata.labels.team"
    found = source(diff(deployment(), "--replay=off"), path)
    assert (found["type"], found["name"], found["evidence"]) == (
        "admission-policy",
        policy,
        "elimination",
    )

    webhooks.mutating("guilty", strip_apparmor, objectSelector={"matchLabels": {"team": "shop"}})
    assert source(diff(UNCONFINED_WEB, "--replay=off"))["candidates"] == [
        "guilty.example.com",
        policy,
    ]
    for flag in ("--replay=all", f"--audit-log={cluster.audit_log}"):
        assert [name for *_, name in rows(only_workload(diff(UNCONFINED_WEB, flag)))] == [
            "guilty.example.com",
            policy,
        ]


def test_an_injector_is_not_blamed_for_what_another_does_to_its_container(webhooks, diff):
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append(container("side"))
    )
    privileged = {"securityContext": {"privileged": True}}
    webhooks.mutating("raiser", lambda pod, _: pod["spec"]["containers"][-1].update(privileged))
    (change,) = only_workload(diff(deployment(), "--replay=all"))["changes"]
    assert change["source"]["name"] == "injector.example.com"
    assert change["message"].endswith("privileged mode. raiser.example.com then changes it.")


def test_two_later_webhooks_are_both_named_and_the_released_sentence_still_matches(
    webhooks, diff, tmp_path
):
    webhooks.mutating("a", lambda pod, _: pod["spec"]["containers"].append(container("side")))
    webhooks.mutating("b", lambda pod, _: pod["spec"]["containers"][-1].update(args=["x"]))
    webhooks.mutating("c", lambda pod, _: pod["spec"]["containers"][-1].update(workingDir="/x"))
    flags = "--replay=all", "--fail-on=low"
    (change,) = only_workload(diff(deployment(), *flags))["changes"]
    assert change["message"].endswith(" b.example.com and c.example.com then change it.")
    file = tmp_path / "exceptions.yaml"
    file.write_text(
        "apiVersion: secaudit.dev/v1alpha1\n"
        "exceptions: [{message: '* b.example.com, c.example.com then changes it.', reason: Old.}]"
    )
    assert diff(deployment(), *flags, f"--exceptions={file}").code == 0


def test_the_guilty_one_of_two_webhooks_is_named(webhooks, diff):
    """intel/intel-device-plugins-for-kubernetes#1943"""
    webhooks.mutating("fpga", innocent)
    webhooks.mutating("sgx", strip_apparmor)
    result = diff(deployment(securityContext=UNCONFINED), "--replay=all")
    (change,) = only_workload(result)["changes"]
    assert change["before"] == {"type": "Unconfined"}
    assert (
        change["message"] == "The runtime's default AppArmor profile applies instead of Unconfined."
    )
    assert (change["source"]["name"], change["source"]["evidence"]) == ("sgx.example.com", "replay")
    (advice,) = result.json["advice"]
    assert advice["fitsBuildBefore"] == "v0.30"
    assert "spec.securityContext.seLinuxChangePolicy" in advice["fieldsAtRisk"]


@pytest.mark.parametrize("evidence", ["replay", "audit-log"])
def test_a_field_that_one_webhook_adds_and_another_strips(cluster, webhooks, diff, evidence):
    """GoogleCloudPlatform/gcs-fuse-csi-driver#322"""
    sidecar = container("fuse", restartPolicy="Always")
    webhooks.mutating("fuse", lambda pod, _: pod["spec"].update(initContainers=[dict(sidecar)]))
    webhooks.mutating("old", strip("initContainers", 0, "restartPolicy"))
    flag = "--replay=all" if evidence == "replay" else f"--audit-log={cluster.audit_log}"
    result = diff(deployment(), flag)
    path = "spec.initContainers[fuse].restartPolicy"
    assert rows(only_workload(result)) == [
        ("medium", "removed", path, "old.example.com"),
        ("low", "added", "spec.initContainers", "fuse.example.com"),
    ]
    assert changes(only_workload(result))[path]["addedBy"]["name"] == "fuse.example.com"
    assert result.code == 1


def test_policies_are_all_matched_before_any_of_them_mutates(cluster, namespace, webhooks, diff):
    def setting(field, key):
        return f"Object{{metadata: Object.metadata{{{field}: {{'{key}': 'yes'}}}}}}"

    second = add_policy(cluster, namespace, "b", setting("annotations", "seen"))
    selector = {"objectSelector": {"matchLabels": {"chosen": "yes"}}}
    binding = manifest(cluster.mutating_policy_api, "MutatingAdmissionPolicyBinding", second)
    cluster.patch(binding, {"spec": {"matchResources": selector}})
    add_policy(cluster, namespace, "a", setting("labels", "chosen"))
    cluster.wait_for(
        lambda: list(changes(only_workload(diff(deployment())))) == ["metadata.labels.chosen"]
    )
    hook = webhooks.mutating("hook", annotate("seen"))
    for flag in ("--replay=all", f"--audit-log={cluster.audit_log}"):
        assert source(diff(deployment(), flag), "metadata.annotations.seen")["name"] == hook.name


def test_no_name_by_elimination_when_admission_changed(cluster, webhooks, diff):
    def install_first(exchange):
        webhooks.mutating("old", strip_apparmor)
        exchange.send(*exchange.ask_server())

    webhooks.mutating("harmless", innocent)
    with FaultyProxy(cluster) as proxy:
        proxy.fail(install_first, when=lambda each: "/pods?dryRun" in each.path, times=1)
        result = diff(deployment(securityContext=UNCONFINED), kubeconfig=proxy.kubeconfig())
    assert verdict(result) == (2, "unchecked", "admission-changed")
    assert source(result)["name"] is None


def test_two_webhooks_of_one_name_are_two_candidates(webhooks, diff):
    webhooks.mutating("mpod.kb.io", innocent, configuration="kueue")
    webhooks.mutating("mpod.kb.io", strip_apparmor, configuration="otel")
    written = deployment(securityContext=UNCONFINED)
    assert source(diff(written))["candidates"] == ["kueue/mpod.kb.io", "otel/mpod.kb.io"]
    assert source(diff(written, "--replay=all"))["configuration"] == "otel"
