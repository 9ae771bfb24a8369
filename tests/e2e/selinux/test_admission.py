"""Workloads are judged by their admitted pods, with as few dry-runs as possible."""

from tests.builders import (
    claim,
    deployment,
    mounting,
    mounting_container,
    pod,
    storage_class,
    workload,
)
from tests.e2e.selinux.scenes import (
    A,
    B,
    changed,
    pairs,
    set_level,
)


def test_a_volume_that_admission_adds_is_seen(
    cluster, namespace, add, live, files, webhooks, secaudit
):
    def inject(pod, _):
        pod["spec"].setdefault("volumes", []).extend(mounting()["volumes"])
        pod["spec"]["containers"].append(mounting_container("agent"))

    add(deployment("db", **mounting(A)), deployment("old", **mounting(B, claims=[])))
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["old", "new"]}]}
    webhooks.mutating("injector", inject, objectSelector=selector)
    planned = files(workload("Deployment", "new", pod=mounting(B, claims=[])))
    assert pairs(live("deploy/old"), "mount") == {"db-old"}
    assert pairs(live(*planned), "mount") == {"db-new"}
    flags = "-n", namespace, "--policy-pack=selinux", "--node-selinux=on", "-o=json"
    (audited,) = secaudit.in_process("audit", *map(str, planned), *flags).json["workloads"]
    assert {each["policy"] for each in audited["violations"]} == {"mount", "relabel"}

    cluster.kubectl("scale", "deploy/old", "--replicas=1", "-n", namespace)
    cluster.pods(namespace)
    webhooks.clear()
    assert pairs(live("deploy/old"), "mount") == {"db-old"}


def test_a_pod_that_could_not_be_admitted_is_never_clean(cluster, namespace, add, live, webhooks):
    add(deployment("web", **mounting(A)), pod("db", **mounting(B)))
    webhooks.mutating("down", lambda *_: None, down=True, failurePolicy="Fail")
    report = live()
    assert report["code"] == 2
    assert {each["confidence"] for each in report["conflicts"]} == {"possible"}
    assert [each["status"] for each in report["workloads"]] == ["unchecked", "admitted"]


def test_only_workloads_with_storage_are_dry_run(add, live, webhooks):
    hook = webhooks.mutating("watcher", lambda *_: None)
    add(deployment("plain", **mounting(claims=[])), deployment("web", **mounting()))
    assert live()["code"] == 0
    apps = {call.request["object"]["metadata"].get("labels", {}).get("app") for call in hook.calls}
    assert apps & {"plain", "web"} == {"web"}


def test_old_pods_must_go_when_admission_has_changed(cluster, namespace, add, live, webhooks):
    add(workload("Deployment", "web", pod=mounting(A), replicas=2))
    cluster.pods(namespace, at_least=2)
    webhooks.mutating("levels", lambda pod, _: set_level(pod, B))
    conflict = live()["conflicts"][0]
    assert [(g["label"], len(g["pods"])) for g in conflict["groups"]] == [
        (f":::{A}", 2),
        (f":::{B}", 0),
    ]
    assert changed(conflict) == ([], ["web"])
    assert "Stop the old pods" in conflict["fix"]["summary"]


def test_a_first_install_is_checked_with_a_stand_in(cluster, namespace, live, check, files):
    storage = storage_class(namespace), claim(storageClassName=namespace)
    objects = *storage, workload("Deployment", "web", pod=mounting(), replicas=2)
    arguments = *files(*objects), "-n", f"{namespace}-next"
    report = check(*arguments, "--stand-in-namespace", namespace, kubeconfig=cluster.kubeconfig)
    assert (report["code"], pairs(report, "relabel")) == (1, {"web-web"})
    assert report["workloads"][0]["standIns"]
    assert check(*arguments, "--no-stand-ins", kubeconfig=cluster.kubeconfig)["code"] == 2


def test_an_audit_with_no_storage_asks_nothing_more(cluster, namespace, secaudit):
    before = len(cluster.plugin_requests())
    flags = "-n", namespace, "--policy-pack=selinux"
    assert (
        secaudit.in_process("audit", "-f", "-", *flags, stdin=pod("p", **mounting(claims=[]))).code
        == 0
    )
    paths = [each["requestURI"].partition("?")[0] for each in cluster.plugin_requests()[before:]]
    assert "/api/v1/nodes" not in paths
    assert paths.count(f"/api/v1/namespaces/{namespace}/pods") == 1
