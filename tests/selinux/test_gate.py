import pytest

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.kube.errors import ApiError
from kubectl_secaudit.model.results import Coverage
from kubectl_secaudit.selinux.gate import find_gates
from tests.fake_cluster import FakeCluster


class BrokenMetrics(FakeCluster):
    def feature_gates(self):
        raise ApiError(500, "InternalError", "metrics are down")


def gates_of(cluster, namespaces=(), choice="auto"):
    return find_gates(ClusterView(cluster), namespaces, choice)


@pytest.mark.parametrize("is_on", [True, False])
def test_the_metrics_tell_without_a_dry_run_or_a_note(is_on):
    cluster = FakeCluster(gates={"SELinuxMount": is_on, "SELinuxChangePolicy": True})
    assert gates_of(cluster, ["shop"]) == (is_on, True, Coverage())


@pytest.mark.parametrize(
    ("release", "expected"), [(32, (False, False)), (36, (False, True)), (37, (True, True))]
)
def test_an_answer_from_the_version_alone_has_a_note(release, expected):
    gates = gates_of(FakeCluster(release=release))
    assert (gates.selinux_mount, gates.change_policy) == expected
    (note,) = gates.coverage.notes
    assert f"the default of Kubernetes 1.{release}" in note


def test_a_fault_is_a_gap_and_not_the_versions_default():
    (gap,) = gates_of(BrokenMetrics(release=37)).coverage.gaps
    assert "metrics are down" in gap.reason


def test_the_flag_decides_the_mount_gate_but_not_the_change_policy():
    cluster = FakeCluster(gates={"SELinuxMount": False, "SELinuxChangePolicy": False})
    assert gates_of(cluster, choice="on") == (True, False, Coverage())
