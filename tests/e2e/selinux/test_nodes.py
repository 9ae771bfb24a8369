"""Which pods can share a node, and which nodes have SELinux, from files alone."""

import pytest

from tests.builders import (
    manifest,
    mounting,
    pod,
    workload,
)
from tests.e2e.selinux.scenes import (
    A,
    B,
    pairs,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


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
    report = offline(
        workload(kind, "a", pod=mounting(A, **one)),
        workload("Deployment", "b", pod=mounting(B, **other)),
    )
    assert {each["type"] for each in report["conflicts"]} == (
        {"mount", "relabel"} if meet else {"relabel"}
    )


def test_a_group_holds_only_pods_with_the_same_conflicts(offline):
    report = offline(
        workload("Deployment", "near", pod=mounting(A)),
        workload("Deployment", "far", pod=mounting(A, nodeSelector={"pool": "a"})),
        workload("Deployment", "other", pod=mounting(B, nodeSelector={"pool": "b"})),
    )
    assert pairs(report, "mount") == {"near-other"}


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
    report = offline(*nodes, pod("a", **mounting(A)), pod("b", **mounting(B)), node_selinux="auto")
    assert report["nodeSELinux"] == verdict
    assert {each["severity"] for each in report["conflicts"]} == severities
    assert report["code"] == (1 if "high" in severities else 0)


def test_pods_bound_for_nodes_without_selinux_are_left_out(offline):
    nodes = node("n", "Fedora CoreOS", pool="a"), node("m", "Debian", pool="b")
    pods = pod("a", **mounting(A)), pod("b", **mounting(B, nodeSelector={"pool": "b"}))
    assert not offline(*nodes, *pods, node_selinux="auto")["conflicts"]


def test_spc_t_may_relabel_under_other_runtimes(offline):
    pods = pod("a", **mounting()), pod("b", **mounting({"type": "spc_t"}))
    (conflict,) = offline(node("n", "Rocky Linux", "containerd://2.1"), *pods)["conflicts"]
    assert (conflict["type"], conflict["confidence"]) == ("relabel", "possible")
