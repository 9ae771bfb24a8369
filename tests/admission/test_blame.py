"""A culprit is named on proof, and otherwise every candidate is."""

import base64
import json
import random
import uuid

import pytest

from tests.admission.scenes import (
    APPARMOR,
    UNCONFINED,
    annotate,
    changes,
    container,
    deployment,
    innocent,
    label,
    only,
    rows,
    strip,
    strip_apparmor,
)
from tests.sandbox.cluster import manifest, rule
from tests.sandbox.webhooks import Raw, Webhooks, creating

VICTIM = deployment(securityContext=UNCONFINED)


def source(result, path=APPARMOR):
    return changes(only(result))[path]["source"]


def test_elimination_needs_every_other_webhook_ruled_out(webhooks, diff):
    webhooks.mutating("by-rule", innocent, rules=creating("configmaps"))
    webhooks.mutating("by-label", innocent, objectSelector={"matchLabels": {"mesh": "on"}})
    never = [{"name": "never", "expression": "object.spec.containers.size() > 5"}]
    webhooks.mutating("by-condition", innocent, matchConditions=never)
    webhooks.mutating("guilty", strip_apparmor)
    found = source(diff(VICTIM))
    assert (found["name"], found["evidence"]) == ("guilty.example.com", "elimination")

    webhooks.mutating("matching", innocent)
    found = source(diff(VICTIM))
    assert (found["type"], found["name"], found["evidence"]) == ("webhook", None, "none")
    assert found["candidates"] == ["guilty.example.com", "matching.example.com"]
    assert "--replay=all" in found["reasons"][0]


def test_a_webhook_that_another_switches_on_is_a_candidate(webhooks, diff):
    webhooks.mutating("labeller", label("mesh"))
    webhooks.mutating("guilty", strip_apparmor, objectSelector={"matchLabels": {"mesh": "yes"}})
    assert source(diff(VICTIM))["candidates"] == ["guilty.example.com", "labeller.example.com"]
    assert source(diff(VICTIM, "--replay=all"))["name"] == "guilty.example.com"


def test_the_replay_sends_what_the_server_sends(cluster, webhooks, diff):
    first = webhooks.mutating("first", innocent, reinvocationPolicy="IfNeeded")
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append(container("side"))
    )
    skipped = webhooks.mutating("skipped", innocent, objectSelector={"matchLabels": {"a": "b"}})
    diff(VICTIM, "--replay=all")

    def essence(call):
        request = {
            key: value for key, value in call.request.items() if key not in ("uid", "options")
        }
        request["object"]["metadata"].pop("managedFields", None)
        return request

    from_server = [call for call in first.calls if not call.from_plugin]
    assert len(from_server) == 2
    assert list(map(essence, first.replays)) == list(map(essence, from_server))
    assert skipped.replays == []
    assert all(cluster.token not in str(call.headers) for call in first.replays)


def test_the_last_writer_is_named_after_reinvocation(webhooks, diff):
    webhooks.mutating("stubborn", annotate("owner", "a"), reinvocationPolicy="IfNeeded")
    webhooks.mutating("rival", annotate("owner", "b"))
    found = source(diff(deployment(), "--replay=all"), "metadata.annotations.owner")
    assert found["name"] == "stubborn.example.com"


def test_a_list_that_two_webhooks_fill_is_split_between_them(webhooks, diff):
    for name in ("A", "B"):
        variable = {"name": name, "value": "1"}
        webhooks.mutating(
            name.lower(),
            lambda pod, _, v=variable: pod["spec"]["containers"][0].setdefault("env", []).append(v),
        )
    assert rows(only(diff(deployment(), "--replay=all"))) == [
        ("low", "added", "spec.containers[app].env[A]", "a.example.com"),
        ("low", "added", "spec.containers[app].env[B]", "b.example.com"),
    ]


def test_a_webhook_that_is_not_repeatable_stays_a_candidate(webhooks, diff):
    webhooks.mutating("dice", lambda pod, request: annotate("id", str(uuid.uuid4()))(pod, request))
    webhooks.mutating("guilty", strip_apparmor)
    result = diff(VICTIM, "--replay=all")
    assert source(result)["name"] == "guilty.example.com"
    found = source(result, "metadata.annotations.id")
    assert (found["name"], found["candidates"]) == (None, ["dice.example.com"])


def reply_with(**response):
    def raw(call):
        body = {"uid": call.request["uid"], "allowed": True, "patchType": "JSONPatch", **response}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": body}
        return Raw(json.dumps(review).encode())

    return raw


def patching(*operations):
    return reply_with(patch=base64.b64encode(json.dumps(operations).encode()).decode())


def test_a_webhook_that_answers_the_replay_badly_stays_a_candidate(webhooks, diff):
    bad_answers = [
        (lambda call: Raw(b"<html>"), "not an AdmissionReview"),
        (lambda call: Raw(b"{}"), "no response"),
        (lambda call: Raw(b"", 302, {"Location": "/elsewhere"}), "302"),
        (reply_with(uid="another"), "uid of another request"),
        (reply_with(allowed=False), "refused the replay"),
        (reply_with(patch="!!!a"), "not JSON in base64"),
        (patching({"op": "remove", "path": "/spec/absent"}), "does not apply at /spec/absent"),
        (patching({"op": "replace", "path": "/spec/containers", "value": 3}), "must be a list"),
        (patching({"op": "remove", "path": "/metadata"}), "cannot be used"),
        (patching({"op": "replace", "path": "", "value": []}), "cannot be used"),
        (patching(7), "cannot be used"),
    ]
    answer = None
    webhooks.mutating(
        "moody", strip_apparmor, raw=lambda call: answer(call) if call.from_plugin else None
    )
    webhooks.mutating("honest", annotate("seen"))
    for answer, reason in bad_answers:  # noqa: B007
        result = diff(VICTIM, "--replay=all")
        assert (source(result)["name"], source(result)["candidates"]) == (
            None,
            ["moody.example.com"],
        )
        assert reason in source(result)["reasons"][0]
        assert source(result, "metadata.annotations.seen")["name"] == "honest.example.com"


def test_a_webhook_on_the_workload_itself_is_named(webhooks, diff):
    def on_template(function):
        return lambda workload, request: function(workload["spec"]["template"], request)

    on_deployments = {"rules": creating("deployments", "apps")}
    webhooks.mutating("bystander", innocent, **on_deployments)
    webhooks.mutating("guilty", on_template(strip_apparmor), **on_deployments)
    webhooks.mutating("for-pods", innocent)
    assert rows(only(diff(VICTIM, "--replay=all"))) == [
        ("high", "removed", APPARMOR, "guilty.example.com")
    ]


def test_webhooks_that_may_treat_a_real_pod_differently_are_noted_once(
    webhooks, secaudit, namespace
):
    webhooks.mutating(
        "real-only",
        strip_apparmor,
        matchConditions=[{"name": "a", "expression": "!request.dryRun"}],
    )
    by_user = [{"name": "a", "expression": "request.userInfo.username != 'x'"}]
    webhooks.mutating("by-user", innocent, matchConditions=by_user)
    webhooks.mutating("aware", innocent, sideEffects="NoneOnDryRun")
    result = secaudit("diff", "-f", "-", "-n", namespace, stdin=[VICTIM, deployment("other")])
    assert result.code == 0
    assert [result.out.count(name) for name in ("real-only", "by-user", "aware")] == [1, 1, 1]


def test_the_suggested_selector_excludes_the_workload(webhooks, diff):
    hook = webhooks.mutating("guilty", strip_apparmor)
    (advice,) = diff(VICTIM).json["advice"]
    webhooks.update(hook, **advice["exclusion"])
    report = diff(VICTIM, deployment("other", securityContext=UNCONFINED)).json
    assert [w["name"] for w in report["workloads"] if w["changes"]] == ["other"]


def test_a_webhook_that_keeps_newer_fields_is_no_old_build(webhooks, diff):
    webhooks.mutating("guilty", strip_apparmor)
    newer = deployment(securityContext={**UNCONFINED, "seLinuxChangePolicy": "Recursive"})
    assert diff(newer).json["advice"][0]["diagnosis"] is None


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
    cluster.wait_for(lambda: only(diff(deployment()))["changes"])
    path = "metadata.labels.team"
    found = source(diff(deployment(), "--replay=off"), path)
    assert (found["type"], found["name"], found["evidence"]) == (
        "admission-policy",
        policy,
        "elimination",
    )

    webhooks.mutating("guilty", strip_apparmor, objectSelector={"matchLabels": {"team": "shop"}})
    assert source(diff(VICTIM, "--replay=off"))["candidates"] == ["guilty.example.com", policy]
    for flag in ("--replay=all", f"--audit-log={cluster.audit_log}"):
        assert [name for *_, name in rows(only(diff(VICTIM, flag)))] == [
            "guilty.example.com",
            policy,
        ]


def test_a_log_at_metadata_level_says_what_to_change(new_cluster, secaudit, tmp_path):
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    cluster = new_cluster(controllers=(), flags=[f"--audit-policy-file={tmp_path / 'policy.json'}"])
    namespace = cluster.make_namespace()

    def run():
        flags = ("-n", namespace, "-o", "json", "--audit-log", str(cluster.audit_log))
        return secaudit("diff", "-f", "-", *flags, stdin=VICTIM, kubeconfig=cluster.kubeconfig)

    with Webhooks(cluster, namespace) as webhooks:
        webhooks.mutating("bystander", innocent)
        webhooks.mutating("guilty", strip_apparmor)
        assert (source(run())["name"], source(run())["evidence"]) == (
            "guilty.example.com",
            "audit-log",
        )
        webhooks.mutating("other", annotate("seen"))
        result = run()
    assert source(result)["candidates"] == ["guilty.example.com", "other.example.com"]
    assert "level Request" in only(result)["notes"][0]


def test_a_log_that_cannot_be_read_is_an_error(diff, tmp_path):
    result = diff(VICTIM, "--audit-log", str(tmp_path / "absent.log"))
    assert (result.code, result.out) == (2, "")
    assert "absent.log" in result.err


SIX_FIELDS = {
    APPARMOR: strip_apparmor,
    "spec.hostUsers": strip("hostUsers"),
    "spec.tolerations[#0]": lambda pod, _: pod["spec"]["tolerations"].pop(0),
    "spec.containers[app].image": lambda pod, _: pod["spec"]["containers"][0].update(
        image="mirror/app:1"
    ),
    "spec.containers[side]": lambda pod, _: pod["spec"]["containers"].append(container("side")),
    "metadata.annotations.seen": annotate("seen"),
}


@pytest.mark.netns
def test_six_service_webhooks_through_the_proxy_and_from_the_log(
    cluster, namespace, webhooks, diff
):
    generator = random.Random(3)
    duties = {f"w{number}": generator.sample(list(SIX_FIELDS), 6) for number in range(12)}
    for index in range(6):

        def do_duty(pod, request, index=index):
            SIX_FIELDS[duties[pod["metadata"]["labels"]["app"]][index]](pod, request)

        webhooks.mutating(f"hook{index}", do_duty, service=True)
    tolerations = [{"key": "spot", "operator": "Exists"}]
    for name in duties:
        cluster.apply(
            deployment(name, securityContext=UNCONFINED, hostUsers=False, tolerations=tolerations),
            namespace,
        )

    def names(*flags, **options):
        return {
            w["name"]: {
                c["path"]: (c["source"]["name"], c["source"]["evidence"]) for c in w["changes"]
            }
            for w in diff(*flags, **options).json["workloads"]
        }

    def expected(evidence):
        return {
            name: {
                path: (f"hook{i}.example.com" if evidence != "none" else None, evidence)
                for i, path in enumerate(paths)
            }
            for name, paths in duties.items()
        }

    assert names() == expected("replay")
    assert names("--replay=off", f"--audit-log={cluster.audit_log}") == expected("audit-log")
    assert names("--replay=off") == expected("none")

    listing = [rule("list", "*", "admissionregistration.k8s.io"), rule("get", "namespaces")]
    no_proxy = cluster.user(
        namespace, rules=[rule("create", "pods")], role="view", cluster_rules=listing
    )
    assert names(kubeconfig=no_proxy.kubeconfig) == expected("none")
    assert "services/proxy" in diff(kubeconfig=no_proxy.kubeconfig).out


@pytest.mark.netns
def test_a_real_old_build_is_named_beside_an_innocent_webhook(webhooks, old_webhook, diff):
    webhooks.mutating("bystander", annotate("seen"), service=True)
    old_webhook("old.example.com", service=True)
    result = diff(VICTIM)
    assert (source(result)["name"], source(result)["evidence"]) == ("old.example.com", "replay")
    assert result.json["advice"][0]["fitsBuildBefore"] == "v0.30"


def test_an_injector_is_not_blamed_for_what_another_does_to_its_container(webhooks, diff):
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append(container("side"))
    )
    privileged = {"securityContext": {"privileged": True}}
    webhooks.mutating("raiser", lambda pod, _: pod["spec"]["containers"][-1].update(privileged))
    (change,) = only(diff(deployment(), "--replay=all"))["changes"]
    assert change["source"]["name"] == "injector.example.com"
    assert change["message"].endswith("privileged mode. raiser.example.com then changes it.")
