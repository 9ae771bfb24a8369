"""The dry-run resembles the controller's real request, and a note says where it may not."""

from tests.builders import UNCONFINED, container, deployment, manifest
from tests.e2e.mutators import annotate, innocent, strip_apparmor
from tests.e2e.results import APPARMOR, only_workload, rows
from tests.sandbox.webhooks import creating

UNCONFINED_WEB = deployment(securityContext=UNCONFINED)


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
    result = secaudit(
        "diff", "-f", "-", "-n", namespace, stdin=[UNCONFINED_WEB, deployment("other")]
    )
    assert result.code == 0
    assert [result.out.count(name) for name in ("real-only", "by-user", "aware")] == [1, 1, 1]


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


def test_an_update_says_which_webhooks_may_see_it_differently(cluster, namespace, webhooks, diff):
    (on_create,) = creating("deployments", "apps")
    webhooks.mutating("on-update", innocent, rules=[{**on_create, "operations": ["UPDATE"]}])
    assert only_workload(diff(deployment()))["notes"] == []
    cluster.apply(deployment(), namespace)
    assert "on-update.example.com" in only_workload(diff(deployment()))["notes"][0]
