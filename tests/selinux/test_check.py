"""`selinux` on the real control plane: admission, rollouts, rights and fixes."""

import json

import pytest

from tests.sandbox.cluster import manifest, rule
from tests.sandbox.faulty_proxy import FaultyProxy, html
from tests.sandbox.webhooks import Deny, creating
from tests.selinux.scenes import (
    RWO,
    A,
    B,
    C,
    bind,
    changed,
    claim,
    conflicts,
    container,
    cron_job,
    csi,
    job,
    pairs,
    pod,
    spec,
    storage_class,
    workload,
)


@pytest.fixture
def add(cluster, namespace):
    """Create objects beside a bound claim, `data`."""
    bind(cluster, namespace)
    return lambda *objects: [cluster.create(obj, namespace) for obj in objects]


def apply_patches(cluster, conflict):
    for patch in conflict["fix"]["patches"]:
        target = f"{patch['kind']}/{patch['name']}"
        body = json.dumps(patch["patch"])
        cluster.kubectl(
            "patch", target, "-n", patch["namespace"], "--type", patch["type"], "-p", body
        )


def set_level(pod, level):
    pod["spec"].setdefault("securityContext", {})["seLinuxOptions"] = {"level": level}


@pytest.mark.scenario
def test_replicas_with_no_level_relabel_under_each_other(cluster, namespace, add, live):
    """IBM/ibm-spectrum-scale-csi#74"""
    add(workload("web", spec(), replicas=3))
    cluster.pods(namespace, at_least=3)
    report = live()
    (conflict,) = report["conflicts"]
    assert (report["code"], conflict["type"], conflict["pairs"]) == (1, "relabel", [[0, 0]])
    assert len(conflict["groups"][0]["pods"]) == 3
    assert conflict["groups"][0]["workloads"] == [f"{namespace}/Deployment/web"]
    assert changed(conflict) == (["web"], [])
    assert any("Stop the old pods" in caution for caution in conflict["fix"]["cautions"])
    assert live() == report


def test_a_backup_is_judged_before_its_pod_exists(cluster, namespace, add, live, files):
    """mariadb-operator/mariadb-operator#1592"""
    add(workload("db", spec(A), "StatefulSet"))
    cluster.pods(namespace)
    assert live()["code"] == 0

    planned = live(*files(job("backup", spec())))
    assert pairs(planned, "relabel") == pairs(planned, "mount") == {"backup-db"}
    assert changed(planned["conflicts"][0]) == ([], ["backup"])

    add(cron_job("backup", spec(), suspend=True))
    scheduled = live("cronjob/backup")
    assert pairs(scheduled, "relabel") == {"backup-db"}
    assert changed(scheduled["conflicts"][0]) == (["backup"], [])
    apply_patches(cluster, scheduled["conflicts"][0])
    assert live()["conflicts"] == []


def test_pods_are_judged_as_admitted(add, live, webhooks):
    """kubevirt/kubevirt#10687"""

    def give_level(pod, _):
        if pod["metadata"].get("labels", {}).get("app") != "exempt":
            set_level(pod, C)

    webhooks.mutating("levels", give_level)
    add(workload("a", spec(), replicas=0), workload("b", spec(B), replicas=0))
    assert live()["conflicts"] == []

    add(workload("exempt", spec(), replicas=0))
    report = live()
    assert pairs(report, "mount") == {"a-exempt", "b-exempt"}
    assert changed(report["conflicts"][0]) == (["exempt"], [])
    assert C in report["conflicts"][0]["fix"]["summary"]


def test_a_volume_with_its_own_context_is_not_relabelled(cluster, namespace, live):
    """ceph/ceph-csi#2295"""
    bind(cluster, namespace, mountOptions=['context="system_u:object_r:container_file_t:s0"'])
    cluster.create(workload("web", spec(), replicas=2), namespace)
    assert live()["code"] == 0


@pytest.mark.parametrize("count", [60, pytest.param(2000, marks=pytest.mark.slow)])
def test_many_pods_on_one_volume_are_a_few_groups(cluster, namespace, add, live, count):
    """kubernetes/kubernetes#137218"""
    add(*(pod(f"p{i}", spec((A, B, None)[i % 3], nodeName=f"n{i % 7}")) for i in range(count)))
    before = len(cluster.plugin_requests())
    (conflict,) = live("--selinux-mount=on")["conflicts"][:1]
    assert len(conflict["groups"]) == 3
    assert sum(len(group["pods"]) for group in conflict["groups"]) == count
    assert conflict["needsSameNode"] is False
    assert len(cluster.plugin_requests()) - before < 40


def test_pods_that_are_apart_need_to_meet(add, live):
    add(pod("a", spec(A, nodeName="n1")), pod("b", spec(B, nodeName="n2")))
    assert conflicts(live(), "mount")[0]["needsSameNode"] is True


def test_an_unchanged_file_leaves_its_pods_where_they_are(cluster, namespace, add, live, files):
    add(workload("a", spec(A, nodeName="n1")), pod("b", spec(B, nodeName="n1")))
    cluster.pods(namespace, at_least=2)
    (conflict,) = conflicts(live(*files(workload("a", spec(A, nodeName="n1")))), "mount")
    assert conflict["needsSameNode"] is False
    assert "they already share a node. Once SELinuxMount is on" in conflict["message"]
    assert not conflicts(live(*files(workload("a", spec(A, nodeName="n2")))), "mount")


def test_an_audit_with_no_storage_asks_nothing_more(cluster, namespace, secaudit):
    before = len(cluster.plugin_requests())
    flags = "-n", namespace, "--policy-pack=selinux"
    assert (
        secaudit.in_process("audit", "-f", "-", *flags, stdin=pod("p", spec(claims=[]))).code == 0
    )
    paths = [each["requestURI"].partition("?")[0] for each in cluster.plugin_requests()[before:]]
    assert "/api/v1/nodes" not in paths
    assert paths.count(f"/api/v1/namespaces/{namespace}/pods") == 1


def test_pinned_workloads_never_meet(cluster, namespace, add, live):
    add(workload("a", spec(A, nodeName="n1")), workload("b", spec(B, nodeName="n2")))
    cluster.pods(namespace, at_least=2)
    assert [each["type"] for each in live()["conflicts"]] == ["relabel"]


def test_finished_pods_and_jobs_hold_no_mount(cluster, namespace, add, live):
    add(job("once", spec(B)), pod("db", spec(A)))
    (running,) = cluster.pods(namespace, "job-name=once")
    assert live()["code"] == 1
    cluster.set_status(running, {"phase": "Succeeded"})
    path = f"/apis/batch/v1/namespaces/{namespace}/jobs/once"
    cluster.wait_for(lambda: cluster.get(path)["status"].get("completionTime"))
    assert live()["conflicts"] == []


NO_SURGE = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}


def test_old_and_new_pods_meet_as_the_strategy_allows(cluster, namespace, add, live, files):
    add(workload("web", spec(A)))
    cluster.pods(namespace)

    def planned(level, **fields):
        return live(*files(workload("web", spec(level), **fields)))

    rolling = planned(B)
    assert pairs(rolling, "mount") == pairs(rolling, "relabel") == {"web-web"}
    assert "Recreate" in rolling["conflicts"][0]["fix"]["edits"][0]["instruction"]
    assert planned(B, strategy=NO_SURGE, replicas=2)["code"] == 1
    assert planned(B, strategy=NO_SURGE)["code"] == 0
    assert planned(B, strategy={"type": "Recreate"}, replicas=2)["code"] == 0
    assert planned(A)["code"] == 0


def test_an_update_meets_its_old_pod_when_levels_are_random(cluster, namespace, add, live, files):
    def web(image="app:1", **fields):
        app = container() | {"image": image, "ports": [{"containerPort": 80}]}
        app["resources"] = {"limits": {"cpu": 0.5, "memory": "1024Mi"}}
        return workload("web", spec(containers=[app]), **fields)

    add(web())
    cluster.pods(namespace)
    assert live()["code"] == live(*files(web()))["code"] == 0
    (conflict,) = live(*files(web("app:2")))["conflicts"]
    assert (conflict["type"], conflict["pairs"]) == ("relabel", [[0, 0]])
    assert "new pods start while the old ones still run" in conflict["message"]
    assert live(*files(web("app:2", strategy={"type": "Recreate"})))["code"] == 0


def test_a_saved_copy_does_not_conflict_with_its_live_self(cluster, namespace, add, live, files):
    add(workload("web", spec()))
    cluster.pods(namespace)
    saved = [
        json.loads(cluster.kubectl("get", kind, "-n", namespace, "-o=json").out)["items"]
        for kind in ("pods", "replicasets")
    ]
    assert [live(*files(*objects))["code"] for objects in saved] == [0, 0]
    add(pod("db", spec(A)))
    for objects in saved:
        assert pairs(live(*files(*objects)), "mount", "pods") == {
            f"db-{saved[0][0]['metadata']['name']}"
        }


def test_a_volume_that_admission_adds_is_seen(
    cluster, namespace, add, live, files, webhooks, secaudit
):
    def inject(pod, _):
        pod["spec"].setdefault("volumes", []).extend(spec()["volumes"])
        pod["spec"]["containers"].append(container("agent"))

    add(workload("db", spec(A), replicas=0), workload("old", spec(B, claims=[]), replicas=0))
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["old", "new"]}]}
    webhooks.mutating("injector", inject, objectSelector=selector)
    planned = files(workload("new", spec(B, claims=[])))
    assert pairs(live("deploy/old"), "mount") == {"db-old"}
    assert pairs(live(*planned), "mount") == {"db-new"}
    flags = "-n", namespace, "--policy-pack=selinux", "--node-selinux=on", "-o=json"
    (audited,) = secaudit.in_process("audit", *map(str, planned), *flags).json["workloads"]
    assert {each["policy"] for each in audited["violations"]} == {"mount", "relabel"}

    cluster.kubectl("scale", "deploy/old", "--replicas=1", "-n", namespace)
    cluster.pods(namespace)
    webhooks.clear()
    assert pairs(live("deploy/old"), "mount") == {"db-old"}


def test_a_planned_fix_replaces_the_pods_that_conflict(cluster, namespace, add, live, files):
    add(workload("web", spec(B)), pod("db", spec(A)))
    cluster.pods(namespace, at_least=2)
    assert live(*files(workload("web", spec(A), strategy={"type": "Recreate"})))["code"] == 0


def test_old_and_new_daemons_share_a_node_only_with_a_surge(cluster, namespace, add, live, files):
    add(workload("agent", spec(A), "DaemonSet"))
    cluster.pods(namespace)
    surge = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    assert not conflicts(live(*files(workload("agent", spec(B), "DaemonSet"))), "mount")
    surging = workload("agent", spec(B), "DaemonSet", updateStrategy=surge)
    assert conflicts(live(*files(surging)), "mount")


def test_only_conflicts_of_the_targets_are_reported(cluster, namespace, add, live):
    bind(cluster, namespace, "other")
    add(workload("a", spec(A)), pod("b", spec(B)), workload("c", spec(claims=["other"])))
    (own,) = cluster.pods(namespace, "app=a")
    assert live("deploy/c")["code"] == 0
    for target in (["deploy/a"], ["pod/b"], ["-l", "app=b"], [f"pod/{own['metadata']['name']}"]):
        assert len(conflicts(live(*target), "mount")) == 1


def test_a_refused_fix_gives_way_to_the_next(add, live, webhooks):
    def refuse_levels(deployment, _):
        if deployment["spec"]["template"]["metadata"]["labels"]["app"] == "agent":
            raise Deny("the agent is frozen")

    add(workload("agent", spec(privileged=True), replicas=0), workload("web", spec(A), replicas=0))
    assert changed(live()["conflicts"][0]) == (["agent"], [])
    webhooks.validating("freeze", refuse_levels, rules=creating("deployments", "apps"))
    (conflict,) = live()["conflicts"]
    assert changed(conflict) == (["web"], [])
    assert "Recursive" in conflict["fix"]["summary"]


@pytest.mark.parametrize("make", [lambda *args: workload(*args, replicas=0), pod])
def test_a_fix_that_admission_undoes_is_not_offered(add, live, webhooks, make):
    levels = {"a": A, "b": B}
    webhooks.mutating(
        "levels",
        lambda pod, _: set_level(pod, levels.get(pod["metadata"].get("labels", {}).get("app"), C)),
    )
    add(make("a", spec()), make("b", spec()))
    conflict = live()["conflicts"][0]
    assert conflict["fix"] is None
    assert "Admission undoes" in conflict["noFixReason"]


def test_what_an_operator_owns_is_edited_not_patched(cluster, namespace, add, live):
    (parent,) = add(manifest("v1", "ConfigMap", "db"))
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "controller": True}
    owned = workload("db", spec(), "StatefulSet", replicas=2)
    owned["metadata"]["ownerReferences"] = [reference | {"uid": parent["metadata"]["uid"]}]
    add(owned)
    (conflict,) = live()["conflicts"]
    assert changed(conflict) == ([], ["db"])
    assert "Through ConfigMap db" in conflict["fix"]["edits"][0]["instruction"]


def test_a_custom_workload_gets_a_patch_that_it_accepts(cluster, namespace, add, live):
    group = f"{namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    names = {"kind": "Fleet", "plural": "fleets"}
    definition = {"group": group, "scope": "Namespaced", "names": names, "versions": [version]}
    crd = cluster.create(
        manifest(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            f"fleets.{group}",
            spec=definition,
        )
    )
    fleet = workload("f", spec(mount={"label": {"type": "container_t"}}), "Fleet", replicas=2)
    add(fleet | {"apiVersion": f"{group}/v1"})
    (conflict,) = live(f"fleets.{group}/f")["conflicts"]
    apply_patches(cluster, conflict)
    assert live(f"fleets.{group}/f")["conflicts"] == []
    cluster.delete(crd)


def test_a_pod_that_could_not_be_admitted_is_never_clean(cluster, namespace, add, live, webhooks):
    add(workload("web", spec(A), replicas=0), pod("db", spec(B)))
    webhooks.mutating("down", lambda *_: None, down=True, failurePolicy="Fail")
    report = live()
    assert report["code"] == 2
    assert {each["confidence"] for each in report["conflicts"]} == {"possible"}
    assert [each["status"] for each in report["workloads"]] == ["unchecked", "admitted"]


def test_only_workloads_with_storage_are_dry_run(add, live, webhooks):
    hook = webhooks.mutating("watcher", lambda *_: None)
    add(workload("plain", spec(claims=[]), replicas=0), workload("web", spec(), replicas=0))
    assert live()["code"] == 0
    apps = {call.request["object"]["metadata"].get("labels", {}).get("app") for call in hook.calls}
    assert apps & {"plain", "web"} == {"web"}


def test_one_backing_in_two_namespaces(cluster, namespace, live):
    other = cluster.make_namespace()
    for name, level in ((namespace, A), (other, B)):
        bind(cluster, name, source=csi(namespace))
        cluster.create(pod("p", spec(level)), name)
    conflict = live()["conflicts"][0]
    assert conflict["volume"]["claims"] == sorted([f"{namespace}/data", f"{other}/data"])
    assert conflict["fix"] is None
    assert "No safe fix: Only a level shared across the namespaces" in conflict["message"]

    reads = [rule("list", "persistentvolumes"), rule("list", "csidrivers", "storage.k8s.io")]
    report = live(kubeconfig=cluster.user(namespace, role="edit", cluster_rules=reads).kubeconfig)
    assert report["conflicts"] == []
    assert any(f"pods in the namespace {other}" in note for note in report["notes"])


@pytest.mark.scenario
def test_a_tenant_gets_an_answer_with_less_confidence(cluster, namespace, add, live):
    add(workload("a", spec(A), replicas=0), workload("b", spec(B), replicas=0))
    kubeconfig = cluster.user(namespace, role="edit").kubeconfig
    told = live(kubeconfig=kubeconfig)
    assert (told["code"], told["selinuxMount"]) == (1, "off")
    assert {(c["confidence"], c["severity"]) for c in told["conflicts"]} == {("possible", "medium")}
    assert told["conflicts"][0]["fix"]["patches"]
    assert any("not allowed to list PersistentVolumes" in note for note in told["notes"])

    assumed = live(kubeconfig=kubeconfig, node_selinux="auto")
    assert (assumed["code"], {c["severity"] for c in assumed["conflicts"]}) == (0, {"low"})
    assert any("SELinux is assumed" in note for note in assumed["notes"])


def test_pods_that_may_not_be_listed_are_a_gap(cluster, namespace, add, live, files):
    user = cluster.user(namespace, rules=[rule("create", "pods")])
    assert live(*files(pod("p", spec(A))), kubeconfig=user.kubeconfig)["code"] == 2
    assert live(*files(pod("p", spec(claims=[]))), kubeconfig=user.kubeconfig)["code"] == 0


def test_nodes_without_selinux_are_said_once(namespace, add, secaudit, live):
    add(pod("a", spec(A)), pod("b", spec(B)))
    result = secaudit("selinux", "-n", namespace)
    assert result.code == 0
    assert result.out.count("--node-selinux=on") == 1
    assert live()["code"] == 1


def test_old_pods_must_go_when_admission_has_changed(cluster, namespace, add, live, webhooks):
    add(workload("web", spec(A), replicas=2))
    cluster.pods(namespace, at_least=2)
    webhooks.mutating("levels", lambda pod, _: set_level(pod, B))
    conflict = live()["conflicts"][0]
    assert [(g["label"], len(g["pods"])) for g in conflict["groups"]] == [
        (f":::{A}", 2),
        (f":::{B}", 0),
    ]
    assert changed(conflict) == ([], ["web"])
    assert "Stop the old pods" in conflict["fix"]["summary"]


@pytest.mark.parametrize("listing", ["nodes", "pods", "persistentvolumes", "csidrivers"])
def test_a_list_that_fails_is_never_clean(cluster, add, live, listing):
    add(pod("a", spec(A)))
    with FaultyProxy(cluster) as proxy:
        proxy.fail(html(404), when=lambda request: f"/{listing}?" in request.path, times=99)
        assert live(kubeconfig=proxy.kubeconfig())["code"] == 2


def test_a_first_install_is_checked_with_a_stand_in(cluster, namespace, live, check, files):
    storage = storage_class(namespace), claim(storageClassName=namespace)
    objects = *storage, workload("web", spec(), replicas=2)
    arguments = *files(*objects), "-n", f"{namespace}-next"
    report = check(*arguments, "--stand-in-namespace", namespace, kubeconfig=cluster.kubeconfig)
    assert (report["code"], pairs(report, "relabel")) == (1, {"web-web"})
    assert report["workloads"][0]["standIns"]
    assert check(*arguments, "--no-stand-ins", kubeconfig=cluster.kubeconfig)["code"] == 2


def test_one_patch_mends_every_ephemeral_volume(cluster, namespace, live):
    cluster.create(storage_class(namespace))
    template = {"spec": claim(storageClassName=namespace)["spec"]}
    mixed = spec(
        containers=[container("a", A), container("b", B)],
        volumes=[{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}],
    )
    cluster.create(workload("web", mixed), namespace)
    cluster.pods(namespace)
    assert [changed(conflict) for conflict in live()["conflicts"]] == [(["web"], [])] * 2


def test_a_stateful_set_shares_no_claim_template(cluster, namespace, live, files):
    cluster.create(storage_class(namespace))

    def database(label):
        templates = [claim(mode=RWO, storageClassName=namespace)]
        fields = {"replicas": 2, "podManagementPolicy": "Parallel"}
        return workload(
            "db", spec(label, volumes=[]), "StatefulSet", volumeClaimTemplates=templates, **fields
        )

    cluster.create(database(None), namespace)
    cluster.pods(namespace, at_least=2)
    assert live()["code"] == live(*files(database(A)))["code"] == 0
    (conflict,) = live(*files(job("backup", spec(claims=["data-db-1"]))))["conflicts"]
    assert conflict["groups"][0]["pods"] == [f"{namespace}/db-1"]
    assert changed(conflict) == (["db"], ["backup"])


def test_a_cron_job_stands_for_its_jobs(cluster, namespace, add, live):
    add(cron_job("backup", spec(B)), *(pod(name, spec(A)) for name in "ab"))
    cluster.kubectl("create", "job", "now", "--from=cronjob/backup", "-n", namespace)
    cluster.pods(namespace, "job-name=now")
    for target in ([], ["job/now"]):
        conflict = live(*target)["conflicts"][0]
        assert conflict["groups"][1]["workloads"] == [f"{namespace}/CronJob/backup"]
        assert len(conflict["groups"][1]["pods"]) == 1
        assert changed(conflict) == (["backup"], [])


def test_the_table(namespace, add, secaudit, live):
    add(workload("db", spec(A), replicas=0), cron_job("backup", spec(privileged=True)))
    result = secaudit("selinux", "-n", namespace, "--node-selinux=on", env={"COLUMNS": "80"})
    assert result.out.replace(namespace, "shop").split() == TABLE.split()
    assert all(len(line) <= 80 for line in result.out.splitlines() if "kubectl" not in line)


TABLE = """
Volume csi:cephfs.csi.ceph.com:shop-data
  Claim: shop/data

  high mount conflict, after the upgrade (certain)
    GROUP  LABEL     POLICY       PODS  USED BY
    1      s0:c1,c0  MountOption  0     Deployment shop/db
    2      none      MountOption  0     CronJob shop/backup
    In conflict: 1 with 2.
    Some of these pods ask for an SELinux context, and some for none. A node
    mounts a volume with one context only. Once SELinuxMount is on, as it is by
    default from 1.37, if two of them land on one node, the later pod stays in
    ContainerCreating.

  Fix: Set the level s0:c1,c0 on CronJob shop/backup.
    kubectl patch cronjob/backup -n shop --type strategic -p '{"spec":{"jobTemplate":\
{"spec":{"template":{"spec":{"securityContext":{"seLinuxOptions":{"level":"s0:c1,c0"}}}}}}}}'
    - Pods with one level are no longer isolated from each other by SELinux.

2 workloads: 2 conflicting, 0 clean, 0 denied, 0 unchecked.
1 conflict on 1 volume checked.
"""


def test_a_printed_patch_goes_to_the_cluster_that_was_checked(cluster, namespace, secaudit):
    bind(cluster, namespace)
    cluster.apply(workload("web", spec(), replicas=2), namespace)
    flags = ("-n", namespace, "--node-selinux=on", "--kubeconfig", cluster.kubeconfig)
    (command,) = (
        line for line in secaudit("selinux", *flags).out.splitlines() if "kubectl patch" in line
    )
    assert f" --kubeconfig={cluster.kubeconfig} " in command
