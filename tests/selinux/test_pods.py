import pytest

from kubectl_secaudit.selinux.owners import submitted_pod
from kubectl_secaudit.selinux.pods import paths_overlap
from tests.builders import claim, mounting, pod, workload
from tests.selinux.offline import A, B, as_workload, summaries


def test_equal_pods_share_the_memory_of_their_summary():
    one, other = summaries(*(pod(name, labels={"app": "web"}, **mounting(A)) for name in "ab"))
    assert (one.name, other.name) == ("a", "b")
    assert one.volumes is other.volumes
    assert one.placement is other.placement


@pytest.mark.parametrize(
    "obj",
    [
        pod(),
        pod(**mounting(os={"name": "windows"})),
        pod(**mounting(containers=[{"name": "unmounted"}])),
        pod(**mounting()) | {"status": {"phase": "Succeeded"}},
    ],
)
def test_a_pod_that_holds_no_mount_is_dropped(obj):
    assert summaries(obj) == []


@pytest.mark.parametrize(("own", "level"), [(None, A), (B, B), ({}, "")])
def test_a_containers_options_replace_the_pods(own, level):
    (summary,) = summaries(pod(**mounting(A, mount={"label": own})))
    ((_, mounts),) = summary.volumes
    assert [mount.level for mount in mounts] == [level]


def test_a_claim_template_gives_each_replica_a_claim():
    fields = {"replicas": 2, "ordinals": {"start": 5}, "volumeClaimTemplates": [claim()]}
    db = as_workload(workload("StatefulSet", "db", pod=mounting(volumes=[]), **fields))
    assert [ref.name for ref, _ in submitted_pod(db).volumes] == ["data-db-5", "data-db-6"]


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [((), ("a",), True), (("a",), ("a", "b"), True), (("a", "b"), ("a", "c"), False)],
)
def test_paths_overlap_if_one_is_inside_the_other(one, other, overlap):
    assert paths_overlap(one, other) is paths_overlap(other, one) is overlap
