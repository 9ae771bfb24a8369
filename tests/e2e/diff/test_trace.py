"""`--trace` lists each step in order, with what it changed or what kept it out."""

from tests.builders import deployment, pod
from tests.e2e.mutators import annotate, inject_agent, innocent, label
from tests.e2e.results import only_workload
from tests.sandbox.webhooks import Deny, creating


def trace(result):
    return [each for each in only_workload(result)["trace"] if each["type"] == "webhook"]


def outline(result):
    return [(e["kind"], e["round"], e["name"].split(".")[0], e["outcome"]) for e in trace(result)]


def test_what_kept_each_webhook_out(cluster, namespace, webhooks, diff, secaudit):
    """Azure/azure-workload-identity#687"""
    cluster.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": {"plane": "x"}}})
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    excluded = {**here, "matchExpressions": [{"key": "plane", "operator": "DoesNotExist"}]}
    webhooks.mutating("by-namespace", inject_agent, namespaceSelector=excluded)
    webhooks.mutating("by-label", inject_agent, objectSelector={"matchLabels": {"inject": "yes"}})
    webhooks.mutating("by-value", inject_agent, objectSelector={"matchLabels": {"app": "db"}})
    webhooks.mutating("by-rule", inject_agent, rules=creating("secrets"))
    condition = {"name": "on-host", "expression": "has(object.spec.hostPID)"}
    webhooks.mutating("by-condition", inject_agent, matchConditions=[condition])
    for flag in ("--replay=off", "--replay=all", f"--audit-log={cluster.audit_log}"):
        entries = trace(diff(deployment(), "--trace", flag))
        assert {each["outcome"] for each in entries} == {"not-matched"}
        assert [each["why"] for each in entries] == [
            "namespaceSelector: the namespace has the label plane=x",
            "objectSelector: the pod lacks the label inject=yes",
            "objectSelector: the pod has the label app=web, and needs db",
            "rules: they cover CREATE of secrets, and not CREATE of pods",
            "matchConditions: on-host is false: has(object.spec.hostPID)",
        ]
    table = secaudit.in_process("diff", "-n", namespace, "-f", "-", "--trace", stdin=deployment())
    assert "plane=x" in table.out
    assert "trace" not in only_workload(diff(deployment()))


def test_every_step_and_round_in_order(cluster, webhooks, diff):
    late = {"objectSelector": {"matchLabels": {"late": "yes"}}}
    webhooks.validating("judge", innocent)
    webhooks.mutating("too-early", inject_agent, **late)
    webhooks.mutating("again", annotate("a"), reinvocationPolicy="IfNeeded")
    webhooks.mutating("labeller", label("late"))
    webhooks.mutating("down", down=True, failurePolicy="Ignore")
    webhooks.mutating("own", innocent, rules=creating("deployments", "apps"))
    webhooks.mutating("between", innocent, rules=creating("replicasets", "apps"))
    for flag in ("--replay=all", f"--audit-log={cluster.audit_log}"):
        result = diff(deployment(), "--trace", flag)
        assert outline(result) == [
            ("Deployment", 1, "own", "unchanged"),
            ("ReplicaSet", 1, "between", "unchanged"),
            ("Pod", 1, "too-early", "not-matched"),
            ("Pod", 1, "again", "changed"),
            ("Pod", 1, "labeller", "changed"),
            ("Pod", 1, "down", "skipped"),
            ("Pod", 2, "again", "unchanged"),
            ("Pod", 1, "judge", "unchanged"),
        ]
        assert trace(result)[4]["paths"] == ["metadata.labels.late"]


def test_a_denial_and_what_was_not_observed(webhooks, diff):
    def refuse(_pod, _request):
        raise Deny("no")

    webhooks.mutating("first", annotate("a"))
    webhooks.validating("judge", refuse)
    assert outline(diff(deployment(), "--trace")) == [
        ("Pod", 1, "first", "unknown"),
        ("Pod", 1, "judge", "denied"),
    ]


def test_a_denial_shows_no_secret_and_only_its_own_webhook(webhooks, diff):
    def refuse(pod, _request):
        raise Deny(f"{pod['spec']['containers'][0]['env'][0]['value']} is too weak")

    webhooks.mutating("mpod.kb.io", innocent)
    webhooks.mutating("mpod.kb.io", refuse)
    written = deployment(app={"env": [{"name": "DB_PASSWORD", "value": "correct-horse"}]})
    result = diff(written, "--trace", "--replay=all")
    assert [each["outcome"] for each in trace(result)] == ["unchanged", "denied"]
    assert "correct-horse" not in result.out
    assert [each["outcome"] for each in trace(diff(written, "--trace"))] == ["unknown", "unknown"]


def test_a_webhook_that_is_down_or_may_not_be_listed(cluster, namespace, webhooks, diff):
    tenant = cluster.user(namespace, role="edit")
    assert outline(diff(pod(), "--trace", kubeconfig=tenant.kubeconfig)) == [
        ("Pod", 1, "*", "unknown")
    ]
    webhooks.mutating("closed", down=True)
    assert outline(diff(pod(), "--trace")) == [("Pod", 1, "closed", "denied")]
