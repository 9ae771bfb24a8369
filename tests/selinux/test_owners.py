import pytest

from kubectl_secaudit.workloads.owners import ObjectKey
from tests.builders import cron_job, deployment, mounting, owned_by, pod, workload
from tests.selinux.offline import A, B, owners_of


def test_a_pod_belongs_to_the_workload_above_its_replica_set():
    replica = pod("web-1-a", metadata=owned_by(workload("ReplicaSet", "web-1")), **mounting())
    parents = {
        ObjectKey("shop", "apps", "ReplicaSet", "web-1"): ObjectKey(
            "shop", "apps", "Deployment", "web"
        )
    }
    (owner,) = owners_of([deployment("web")], [replica], parents=parents)
    assert (str(owner.subject), [each.name for each in owner.pods]) == (
        "Deployment shop/web",
        ["web-1-a"],
    )


def test_equal_pods_with_no_workload_are_one_group():
    pods = [pod(name, **mounting(level)) for name, level in zip("abc", (A, B, A), strict=True)]
    groups = [[subject.name for subject in owner.subjects] for owner in owners_of([], pods)]
    assert groups == [["a", "c"], ["b"]]


def test_a_workload_that_mounts_nothing_is_left_out():
    assert owners_of([deployment("web")]) == []


@pytest.mark.parametrize(
    ("obj", "several", "overlaps"),
    [
        (deployment(replicas=1, **mounting()), False, True),
        (
            workload("Deployment", pod=mounting(), replicas=2, strategy={"type": "Recreate"}),
            True,
            False,
        ),
        (workload("StatefulSet", pod=mounting()), False, False),
        (workload("Job", pod=mounting(), parallelism=2), True, False),
        (cron_job(pod=mounting()), None, None),
    ],
)
def test_which_pods_run_at_the_same_time(obj, several, overlaps):
    (owner,) = owners_of([obj])
    assert (owner.concurrency.several, owner.concurrency.overlaps) == (several, overlaps)


@pytest.mark.parametrize(
    ("kind", "live", "expected"),
    [("Deployment", True, True), ("Deployment", False, False), ("Job", True, False)],
)
def test_only_a_live_workload_with_a_mutable_template_can_be_patched(kind, live, expected):
    (owner,) = owners_of([workload(kind, pod=mounting())], live=live)
    assert owner.can_be_patched is expected
