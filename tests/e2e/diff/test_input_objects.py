"""The input's own Namespaces, LimitRanges and ServiceAccounts count before they are applied."""

import pytest

from tests.builders import ENFORCE, PRIVILEGED, deployment, manifest, validating_policy
from tests.e2e.mutators import inject_agent, innocent
from tests.e2e.results import assumed, only_workload, verdict
from tests.sandbox.webhooks import creating

ADMITTED = (0, "admitted", None)


def namespace_with(name, **labels):
    return manifest("v1", "Namespace", name, metadata={"labels": labels})


def limit_range(**limit):
    return manifest("v1", "LimitRange", "limits", spec={"limits": [{"type": "Container", **limit}]})


def asking(memory):
    return deployment(app={"resources": {"requests": {"memory": memory}}})


@pytest.mark.scenario
@pytest.mark.parametrize("command", ["diff", "audit"])
@pytest.mark.parametrize("is_new", [False, True])
def test_a_release_that_restricts_its_own_namespace(cluster, namespace, secaudit, command, is_new):
    name = "unborn" if is_new else namespace

    def run(level):
        objects = [namespace_with(name, **{ENFORCE: level}), deployment()]
        words = ("-n", name, "--stand-in-namespace", namespace, "-f", "-", "-o", "json")
        return secaudit.in_process(command, *words, stdin=objects)

    result = run("restricted")
    assert verdict(result) == (1, "denied", "pod-security")
    assert "prediction" in only_workload(result)["reason"]
    result = run("baseline")
    assert (verdict(result), assumed(only_workload(result))) == (ADMITTED, ["stand-in"] * is_new)


def test_the_prediction_is_about_the_admitted_pod(namespace, webhooks, diff):
    webhooks.mutating("agent", inject_agent)
    result = diff(namespace_with(namespace, **{ENFORCE: "baseline"}), deployment())
    assert verdict(result) == (1, "denied", "pod-security")


def test_a_release_that_lifts_the_level(cluster, namespace, webhooks, diff):
    cluster.apply(namespace_with(namespace, **{ENFORCE: "restricted"}))
    cluster.wait_for(lambda: diff(deployment()).code == 1)
    relaxed = namespace_with(namespace, **{ENFORCE: "baseline"})
    result = diff(relaxed, deployment())
    assert (verdict(result), assumed(only_workload(result))) == (ADMITTED, ["input-not-applied"])
    assert verdict(diff(relaxed, deployment(app=PRIVILEGED))) == (1, "denied", "pod-security")
    webhooks.mutating("agent", inject_agent)
    assert verdict(diff(relaxed, deployment(), "--replay=all")) == (1, "denied", "pod-security")


@pytest.mark.parametrize(
    ("limit", "memory"),
    [
        ({"max": {"memory": "1Gi"}}, "2Gi"),
        ({"max": {"memory": "1Gi"}}, "512Mi"),
        ({"default": {"memory": "256Mi"}}, "512Mi"),
        ({"min": {"memory": "1Gi"}}, "512Mi"),
        ({"default": {"memory": "2Gi"}, "maxLimitRequestRatio": {"memory": "2"}}, "512Mi"),
    ],
)
def test_a_limit_range_is_predicted_as_the_server_then_judges(
    cluster, namespace, diff, limit, memory
):
    predicted = diff(limit_range(**limit), asking(memory))
    cluster.apply(limit_range(**limit), namespace)
    real = cluster.wait_for(
        lambda: (
            (run := diff(asking(memory), "--show-builtin"))
            and ("LimitRanger" in run.out or run.code)
            and run
        )
    )
    assert verdict(predicted)[:2] == verdict(real)[:2]
    assert assumed(only_workload(predicted)) == []


def test_its_defaults_meet_a_quotas_demand(cluster, namespace, diff):
    cluster.apply(
        manifest("v1", "ResourceQuota", "q", spec={"hard": {"limits.memory": "9Gi"}}), namespace
    )
    cluster.wait_for(lambda: verdict(diff(deployment()))[2] == "quota-denied")
    assert verdict(diff(limit_range(default={"memory": "1Gi"}), deployment())) == ADMITTED


def test_a_limit_range_that_replaces_the_one_that_denies(cluster, namespace, diff):
    cluster.apply(limit_range(min={"memory": "1Gi"}), namespace)
    cluster.wait_for(lambda: diff(asking("512Mi")).code == 1)
    result = diff(limit_range(min={"memory": "1Mi"}), asking("512Mi"))
    assert (verdict(result), assumed(only_workload(result))) == (ADMITTED, ["input-not-applied"])


@pytest.mark.parametrize("kind", ["Namespace", "ServiceAccount"])
@pytest.mark.parametrize("field", ["labels", "annotations"])
def test_what_an_injector_may_read_is_an_assumption(
    cluster, namespace, webhooks, diff, kind, field
):
    name = namespace if kind == "Namespace" else "default"
    changed = manifest("v1", kind, name, metadata={field: {"inject": "yes"}})
    assert assumed(only_workload(diff(changed, deployment()))) == []
    webhooks.mutating("injector", innocent)
    (assumption,) = only_workload(diff(changed, deployment()))["assumptions"]
    assert assumption["code"] == "input-not-applied"
    assert f"{kind} {name}" in assumption["message"]
    cluster.apply(changed, namespace if kind != "Namespace" else None)
    assert assumed(only_workload(diff(changed, deployment()))) == []


def policy_and_binding(name, expression, selected):
    policy = validating_policy(
        name, expression, match={"namespaceSelector": {"matchLabels": selected}}
    )
    spec = {"policyName": name, "validationActions": ["Deny"]}
    return policy, manifest(policy["apiVersion"], f"{policy['kind']}Binding", name, spec=spec)


def named_inputs(result):
    return [
        each["message"].split(" is not applied")[0].removeprefix("The input's ")
        for each in only_workload(result)["assumptions"]
    ]


@pytest.mark.parametrize(
    ("expression", "code", "assumptions"),
    [("false", 1, []), ("true", 0, []), ("object.spec.noSuchField == 1", 0, ["input-not-applied"])],
)
def test_a_policy_that_the_new_labels_select(
    cluster, namespace, diff, expression, code, assumptions
):
    objects = [
        cluster.apply(each)
        for each in policy_and_binding(namespace, expression, {"guarded": namespace})
    ]
    result = diff(namespace_with(namespace, guarded=namespace), deployment())
    for obj in objects:
        cluster.delete(obj)
    assert (result.code, assumed(only_workload(result))) == (code, assumptions)


def test_a_webhook_on_the_workload_that_the_new_labels_select(namespace, webhooks, diff):
    selector = {"matchLabels": {"guarded": namespace}}
    webhooks.validating("a", rules=creating("deployments", "apps"), namespaceSelector=selector)
    result = diff(namespace_with(namespace, guarded=namespace), deployment())
    assert assumed(only_workload(result)) == ["input-not-applied"]


def test_a_policy_that_comes_with_the_release(cluster, namespace, diff):
    here = {"kubernetes.io/metadata.name": namespace}
    written = policy_and_binding(namespace, "true", here)
    expected = [f"ValidatingAdmissionPolicy {namespace}"]
    assert named_inputs(diff(*written, deployment())) == expected
    assert named_inputs(diff(*policy_and_binding("x", "false", {"a": "b"}), deployment())) == []
    live = [cluster.apply(each) for each in written]
    same, changed = (
        diff(*policy_and_binding(namespace, rule, here), deployment()) for rule in ("true", "false")
    )
    for obj in live:
        cluster.delete(obj)
    assert (named_inputs(same), named_inputs(changed)) == ([], expected)


def test_a_webhook_that_comes_with_the_release(namespace, webhooks, diff):
    hook = webhooks.mutating("mesh", innocent, objectSelector={"matchLabels": {"app": "db"}})

    def configuration(name=hook.configuration, **fields):
        return manifest(
            "admissionregistration.k8s.io/v1", hook.kind, name, webhooks=[hook.spec | fields]
        )

    assert named_inputs(diff(configuration(), deployment("db"))) == []
    assert named_inputs(diff(configuration("new"), deployment())) == []
    assert named_inputs(diff(configuration("new"), deployment("db"))) == [f"{hook.kind} new"]
    widened = diff(configuration(objectSelector={}), deployment())
    assert named_inputs(widened) == [f"{hook.kind} {hook.configuration}"]


def test_a_quota_that_comes_with_the_release(cluster, namespace, diff):
    def quota(**hard):
        return manifest("v1", "ResourceQuota", "team", spec={"hard": hard})

    assert named_inputs(diff(quota(secrets=1000), deployment())) == ["ResourceQuota team"]
    cluster.apply(quota(secrets=1000), namespace)
    assert named_inputs(diff(quota(secrets=1000), deployment())) == []
    assert named_inputs(diff(quota(secrets=1000, cpu="1"), deployment())) == ["ResourceQuota team"]
