"""The dry-run resembles the controller's real request, and a note says where it may not."""

from tests.builders import UNCONFINED, container, deployment, manifest
from tests.e2e.mutators import annotate, innocent, strip_apparmor
from tests.e2e.results import APPARMOR, only, only_workload, rows

UNCONFINED_WEB = deployment(securityContext=UNCONFINED)


def test_only_a_condition_that_tells_the_real_pod_apart_is_an_assumption(webhooks, diff):
    def when(expression):
        return {"matchConditions": [{"name": "a", "expression": expression}]}

    user = "request.userInfo.username"
    webhooks.mutating("real-only", strip_apparmor, **when("!request.dryRun"))
    webhooks.mutating("controllers", innocent, **when(f"{user}.endsWith('-controller')"))
    webhooks.mutating("everyone", innocent, **when(f"{user} != 'x'"))
    webhooks.mutating("aware", innocent, sideEffects="NoneOnDryRun")
    result = diff(UNCONFINED_WEB)
    workload = only_workload(result)
    assert [(each["code"], each["message"].split()[1]) for each in workload["assumptions"]] == [
        ("dry-run-detected", "real-only.example.com"),
        ("caller-differs", "controllers.example.com"),
    ]
    assert "aware.example.com" in only(workload["notes"])
    assert (result.code, result.json["summary"]["clean"]) == (0, 0)


def test_a_webhook_that_treats_controllers_differently(webhooks, diff):
    """kyverno/kyverno#7222"""

    def for_controllers(pod, request):
        if request["userInfo"]["username"].startswith("system:serviceaccount:kube-system:"):
            strip_apparmor(pod, request)

    hook = webhooks.mutating("policy", for_controllers)
    workload = deployment(securityContext=UNCONFINED)
    as_caller = diff(workload)
    assert rows(only_workload(as_caller)) == []
    assert any("--as-controller" in note for note in as_caller.json["notes"])
    result = diff(workload, "--as-controller", "--replay=all")
    assert rows(only_workload(result)) == [("high", "removed", APPARMOR, "policy.example.com")]
    assert "--as-controller" not in result.out
    account = "system:serviceaccount:kube-system:replicaset-controller"
    assert hook.replays[0].request["userInfo"]["username"] == account


def test_the_pod_has_its_real_owner(webhooks, diff):
    """kyverno/kyverno#1338"""

    def by_owner(pod, request):
        owners = pod["metadata"].get("ownerReferences", [{"kind": "none"}])
        annotate("owner", owners[0]["kind"])(pod, request)

    webhooks.mutating("policy", by_owner)
    bare = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "bare"},
        "spec": {"containers": [container()]},
    }
    report = diff(deployment(), bare).json
    assert [w["changes"][0]["after"] for w in report["workloads"]] == ["ReplicaSet", "none"]


def test_names_that_are_taken_do_not_stop_the_dry_run(cluster, namespace, diff):
    stateful = {**deployment("db", replicas=1), "kind": "StatefulSet"}
    bare = manifest("v1", "Pod", "bare", spec={"containers": [container()]})
    for obj in (stateful, bare):
        cluster.apply(obj, namespace)
    cluster.pods(namespace, "app=db")
    for result in (diff(), diff(stateful, bare)):
        assert {(w["status"], len(w["changes"])) for w in result.json["workloads"]} == {
            ("admitted", 0)
        }


def test_a_stateful_pod_whose_name_is_taken_still_has_an_ordinal(
    cluster, namespace, webhooks, diff
):
    cluster.apply(
        {**deployment("db", replicas=1, securityContext=UNCONFINED), "kind": "StatefulSet"},
        namespace,
    )
    cluster.pods(namespace, "app=db")
    webhooks.mutating(
        "by-name",
        lambda pod, request: (
            request.get("name", "").startswith("db-") and strip_apparmor(pod, request)
        ),
    )
    assert rows(only_workload(diff())) == [("high", "removed", APPARMOR, "by-name.example.com")]
