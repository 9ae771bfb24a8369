"""Stand-ins replace the objects that a first install has not created yet."""

import pytest

from tests.builders import ENFORCE, deployment, manifest
from tests.e2e.mutators import innocent
from tests.e2e.results import only_workload, rows, verdict
from tests.sandbox.faulty_proxy import FaultyProxy

PLANNED = [
    manifest("v1", "ServiceAccount", "planned"),
    manifest("scheduling.k8s.io/v1", "PriorityClass", "planned", value=5),
    manifest("node.k8s.io/v1", "RuntimeClass", "planned", handler="planned"),
]
NAMING = {
    "serviceAccountName": "planned",
    "priorityClassName": "planned",
    "runtimeClassName": "planned",
}


@pytest.mark.scenario
def test_a_first_install_is_checked_with_stand_ins(webhooks, diff):
    webhooks.mutating("old", lambda pod, _: pod["spec"]["securityContext"].pop("runAsUser"))
    objects = [deployment(securityContext={"runAsUser": 1}, **NAMING), *PLANNED]
    workload = only_workload(diff(*objects))
    assert [(each["kind"], each["name"]) for each in workload["standIns"]] == [
        (obj["kind"], "planned") for obj in PLANNED
    ]
    assert rows(workload) == [
        ("high", "removed", "spec.securityContext.runAsUser", "old.example.com")
    ]
    assert verdict(diff(*objects, "--no-stand-ins")) == (2, "unchecked", "serviceaccount-missing")


def test_a_missing_namespace_says_what_would_differ(cluster, namespace, webhooks, secaudit):
    webhooks.mutating("here-only", innocent)
    webhooks.mutating("mesh", innocent, namespaceSelector={"matchLabels": {"mesh": namespace}})
    labels = {"mesh": namespace, ENFORCE: "baseline"}
    objects = [manifest("v1", "Namespace", "unborn", metadata={"labels": labels}), deployment()]

    def run(*flags, **options):
        return secaudit(
            "diff", "-f", "-", "-n", "unborn", "-o", "json", *flags, stdin=objects, **options
        )

    result = run("--stand-in-namespace", namespace)
    assert verdict(result) == (0, "admitted", None)
    assert (result.json["summary"]["approximate"], result.json["summary"]["clean"]) == (1, 0)
    notes = "\n".join(only_workload(result)["notes"])
    for expected in ("here-only.example.com sees", f"{ENFORCE} would be baseline"):
        assert expected in notes
    assert verdict(run("--no-stand-ins")) == (2, "unchecked", "namespace-missing")

    tenant = cluster.user(namespace, role="edit")
    assert (
        verdict(run("--stand-in-namespace", namespace, kubeconfig=tenant.kubeconfig))[1]
        == "admitted"
    )

    strict = cluster.make_namespace(labels={ENFORCE: "restricted"})
    assert verdict(run("--stand-in-namespace", strict)) == (2, "unchecked", "stand-in-refused")


@pytest.mark.slow
def test_a_namespace_that_goes_in_mid_run_gets_no_stand_in(cluster, namespace, diff):
    web = f"/apis/apps/v1/namespaces/{namespace}/deployments/web"

    def diff_while_deleting(path):
        def answer_after_deleting(exchange):
            reply = exchange.ask_server()
            cluster.delete(path)
            cluster.wait_for(lambda: not cluster.exists(path))
            exchange.send(*reply)

        cluster.apply(deployment(), namespace)
        with FaultyProxy(cluster) as proxy:
            proxy.fail(answer_after_deleting, when=lambda seen: seen.path.startswith(web), times=1)
            result = diff("deploy/web", kubeconfig=proxy.kubeconfig())
        assert not cluster.exists(path)
        return result

    assert verdict(diff_while_deleting(web)) == (0, "admitted", None)
    result = diff_while_deleting(f"/api/v1/namespaces/{namespace}")
    assert verdict(result) == (2, "unchecked", "namespace-missing")
    assert only_workload(result)["standIns"] == []
