"""Which pods conflict, from files alone."""

import pytest

from kubectl_secaudit.selinux import rules
from tests.sandbox.cluster import manifest
from tests.selinux.scenes import (
    RWO,
    RWOP,
    A,
    B,
    claim,
    container,
    cron_job,
    csi,
    csi_driver,
    job,
    pairs,
    pod,
    spec,
    volume,
    workload,
)

SPC = {"type": "spc_t", "level": A}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def kinds(report):
    return {conflict["type"] for conflict in report["conflicts"]}


def below(path, label=None):
    return spec(label, mount={"subPath": path})


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (spec(A), spec(A), set()),
        (spec(A), spec(B), {"mount", "relabel"}),
        (spec(A), spec(), {"mount", "relabel"}),
        (spec(), spec(), {"relabel"}),
        (spec({}), spec(privileged=True), set()),
        (spec("s0:c1,c2"), spec("s0:c2,c1"), {"mount"}),
        (spec("s0:c1.c3"), spec("s0:c1,c2,c3"), {"mount"}),
        (spec(A), spec(A, privileged=True), set()),
        (spec(A), spec(privileged=True), {"mount"}),
        (spec(A, recursive=True), spec(privileged=True), set()),
        (spec(A, recursive=True), spec(A), {"mount"}),
        (spec(A, recursive=True), spec(B, recursive=True), {"relabel"}),
        (spec(A), spec({"type": "container_t", "level": A}), set()),
        (spec(SPC), spec({"type": "container_t", "level": A}), {"mount"}),
        (spec({"type": "spc_t"}), spec(), set()),
        (spec({"type": "container_t"}), spec({"type": "container_t"}), {"relabel"}),
        # The wider level can read the other's files, but takes them away when it starts.
        (spec("s0:c1"), spec("s0:c1,c2"), {"mount", "relabel"}),
        (spec("s0:c1"), spec("s0:c1,c2", read_only=True), {"mount"}),
        (spec(), spec("s0-s0:c0.c1023", read_only=True, recursive=True), set()),
        (spec("s0", recursive=True), spec(read_only=True), set()),
        (spec(A, read_only=True), spec(B, read_only=True), {"mount"}),
        (spec(A), spec(B, read_only=True), {"mount", "relabel"}),
        (spec(mount={"readOnly": True}), spec(mount={"readOnly": True}), {"relabel"}),
        (below("a", A), below("b", B), {"mount"}),
        (below("a"), below("ab"), set()),
        (below("a"), below("./a/b"), {"relabel"}),
        (below("a"), spec(), {"relabel"}),
        (spec(A), spec(B, os={"name": "windows"}), set()),
        (spec(A), spec(B, nodeSelector={"kubernetes.io/os": "windows"}), set()),
        (spec(A), spec(B, containers=[container(volumes=())]), set()),
        (spec(A), spec(B, containers=[container(label=A)]), set()),
        (
            spec(A),
            spec(A, containers=[container(label={"type": "container_t"})]),
            {"mount", "relabel"},
        ),
        (
            spec(A),
            spec(B, initContainers=[container("init")], containers=[container(volumes=())]),
            {"mount", "relabel"},
        ),
    ],
)
def test_two_pods(offline, one, other, expected):
    report = offline(pod("one", one), pod("other", other))
    assert kinds(report) == expected
    assert report["code"] == (1 if expected else 0)


def test_a_context_mount_bites_now_and_ends_relabelling(offline):
    pods = pod("a", spec(A)), pod("b", spec(B))
    before = offline(*pods)["conflicts"]
    assert [(each["type"], each["when"], each["needsSameNode"]) for each in before] == [
        ("mount", "after-upgrade", True),
        ("relabel", "now", False),
    ]
    (after,) = offline(*pods, flags=["--selinux-mount=on"])["conflicts"]
    assert (after["type"], after["when"], after["severity"]) == ("mount", "now", "high")


def test_read_write_once_pod_is_mounted_with_a_context_already(offline):
    storage = [csi_driver(), volume("pv", csi("v"), RWOP), claim(mode=RWOP, volumeName="pv")]
    (conflict,) = offline(pod("a", spec(A)), pod("b", spec(B)), storage=storage)["conflicts"]
    assert (conflict["type"], conflict["when"]) == ("mount", "now")
    assert not offline(workload("web", spec(), replicas=3), storage=storage)["conflicts"]


@pytest.mark.parametrize(
    ("obj", "confidence"),
    [
        (workload("w", spec(), replicas=3), "certain"),
        (workload("w", spec(A), replicas=3), None),
        (workload("w", spec()), None),
        (workload("w", spec(), replicas=0), None),
        (workload("w", spec(), "StatefulSet", replicas=2), "certain"),
        (workload("w", spec(), "DaemonSet"), "certain"),
        (workload("w", spec(nodeName="n"), "DaemonSet"), None),
        (job("w", spec()), None),
        (job("w", spec(), parallelism=2), "certain"),
        (job("w", spec(), parallelism=2, completions=1), None),
        (cron_job("w", spec()), "possible"),
        (cron_job("w", spec(), concurrencyPolicy="Forbid"), None),
    ],
)
def test_a_workload_against_itself(offline, obj, confidence):
    found = [(c["type"], c["pairs"], c["confidence"]) for c in offline(obj)["conflicts"]]
    assert found == ([("relabel", [[0, 0]], confidence)] if confidence else [])


@pytest.mark.parametrize(
    ("value", "confidence"),
    [
        ({"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}, []),
        ({"valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}, ["certain"]),
        ({"value": "logs"}, ["certain"]),
        ({"valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}}, ["possible"]),
    ],
)
def test_replicas_with_a_sub_path_expression(offline, value, confidence):
    mount = {"subPathExpr": "of/$(DIR)", "env": [{"name": "DIR", **value}]}
    report = offline(workload("web", spec(mount=mount), replicas=2))
    assert [each["confidence"] for each in report["conflicts"]] == confidence


def test_a_daemon_set_has_one_pod_on_a_single_node_volume(offline):
    storage = [csi_driver(), volume("pv", csi("v"), RWO), claim(mode=RWO, volumeName="pv")]
    assert not offline(workload("agent", spec(), "DaemonSet"), storage=storage)["conflicts"]


def affinity(key, operator, *values):
    expression = {"key": key, "operator": operator, "values": list(values)}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}
    return {"affinity": {"nodeAffinity": {REQUIRED: terms}}}


def avoiding(app, topology="kubernetes.io/hostname", **fields):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology, **fields}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


@pytest.mark.parametrize(
    ("one", "other", "meet"),
    [
        ({"nodeName": "n1"}, {"nodeName": "n2"}, False),
        ({"nodeName": "n1"}, {"nodeName": "n1"}, True),
        ({"nodeName": "n1"}, {}, True),
        ({"nodeSelector": {"pool": "a"}}, {"nodeSelector": {"pool": "b"}}, False),
        ({"nodeSelector": {"pool": "a"}}, {"nodeSelector": {"disk": "ssd"}}, True),
        ({"nodeSelector": {"pool": "a"}}, affinity("pool", "NotIn", "a"), False),
        (affinity("pool", "In", "a", "b"), affinity("pool", "In", "b", "c"), True),
        (affinity("pool", "Exists"), affinity("pool", "DoesNotExist"), False),
        (affinity("pool", "Exists"), affinity("pool", "NotIn", "a"), True),
        (affinity("cores", "Gt", "8"), affinity("cores", "Lt", "9"), False),
        (affinity("cores", "Gt", "8"), affinity("cores", "Lt", "10"), True),
        (avoiding("b"), {}, False),
        ({}, avoiding("a"), False),
        (avoiding("c"), {}, True),
        (avoiding("b", namespaces=["elsewhere"]), {}, True),
        (avoiding("b", "example.com/rack"), {}, True),
    ],
)
@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_pods_that_never_share_a_node_only_relabel(offline, one, other, meet, kind):
    report = offline(workload("a", spec(A, **one), kind), workload("b", spec(B, **other)))
    assert kinds(report) == ({"mount", "relabel"} if meet else {"relabel"})


def test_a_group_holds_only_pods_with_the_same_rivals(offline):
    report = offline(
        workload("near", spec(A)),
        workload("far", spec(A, nodeSelector={"pool": "a"})),
        workload("other", spec(B, nodeSelector={"pool": "b"})),
    )
    assert pairs(report, "mount") == {"near-other"}


@pytest.mark.parametrize(
    ("second", "when"),
    [
        (container("b", B), "now"),
        (container("b"), "now"),
        (container("b", B, privileged=True), "after-upgrade"),
        (container("b", A), None),
        (container("b", privileged=True), None),
        (container("b", B, volumes=()), None),
    ],
)
def test_containers_of_one_pod(offline, second, when):
    report = offline(pod("p", spec(containers=[container("a", A), second])))
    found = [(each["type"], each["when"]) for each in report["conflicts"]]
    assert found == ([("within-pod", when)] if when else [])


def test_containers_may_differ_on_a_volume_that_is_not_storage(offline):
    containers = [container("a", A), container("b", B)]
    report = offline(pod("p", spec(containers=containers, volumes=[{"name": "data"}])))
    assert (report["code"], report["conflicts"]) == (0, [])


def node(name, image, runtime="cri-o://1.34.0", **labels):
    info = {"osImage": image, "containerRuntimeVersion": runtime}
    return manifest("v1", "Node", name, metadata={"labels": labels}, status={"nodeInfo": info})


NFD = "feature.node.kubernetes.io/kernel-selinux.enabled"


@pytest.mark.parametrize(
    ("nodes", "verdict", "severities"),
    [
        ([node("n", "Ubuntu 24.04")], "off", set()),
        ([node("n", "Ubuntu 24.04", **{NFD: "true"})], "on", {"high"}),
        ([node("n", "Red Hat Enterprise Linux CoreOS 9.6")], "on", {"high"}),
        ([node("n", "Rocky Linux 9", **{NFD: "false"})], "off", set()),
        ([node("n", "Bottlerocket OS 1.40"), node("m", "Debian")], "on", {"high"}),
        ([node("n", "AlmaLinux 9"), node("m", "Debian", pool="a")], "on", {"high"}),
        ([], "assumed", {"low"}),
    ],
)
def test_nodes_decide_whether_there_is_an_alarm(offline, nodes, verdict, severities):
    report = offline(*nodes, pod("a", spec(A)), pod("b", spec(B)), node_selinux="auto")
    assert report["nodeSELinux"] == verdict
    assert {each["severity"] for each in report["conflicts"]} == severities
    assert report["code"] == (1 if "high" in severities else 0)


def test_pods_bound_for_nodes_without_selinux_are_left_out(offline):
    nodes = node("n", "Fedora CoreOS", pool="a"), node("m", "Debian", pool="b")
    pods = pod("a", spec(A)), pod("b", spec(B, nodeSelector={"pool": "b"}))
    assert not offline(*nodes, *pods, node_selinux="auto")["conflicts"]


def test_spc_t_may_relabel_under_other_runtimes(offline):
    pods = pod("a", spec()), pod("b", spec({"type": "spc_t"}))
    (conflict,) = offline(node("n", "Rocky Linux", "containerd://2.1"), *pods)["conflicts"]
    assert (conflict["type"], conflict["confidence"]) == ("relabel", "possible")


def test_pods_with_a_directory_and_a_node_each_are_not_compared_in_pairs(offline, monkeypatch):
    compared = []
    for name in ("contexts_differ", "relabels_conflict"):
        rule = getattr(rules, name)
        monkeypatch.setattr(
            rules,
            name,
            lambda *pair, rule=rule, **more: compared.append(pair) or rule(*pair, **more),
        )
    own = [
        pod(f"p{i}", spec(f"s0:c{i},c1000", mount={"subPath": f"home/{i}"}, nodeName=f"n{i}"))
        for i in range(200)
    ]
    assert not offline(*own)["conflicts"]
    assert 0 < len(compared) <= 2 * len(own)
