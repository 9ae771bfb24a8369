"""Files that were saved from a cluster, or that hold one workload twice."""

import pytest

from tests.builders import (
    mounting,
    pod,
    workload,
)
from tests.e2e.selinux.scenes import (
    A,
    B,
    conflicts,
    pairs,
)

DONE = [
    pod("once", **mounting(B)) | {"status": {"phase": "Succeeded"}},
    pod("once", **mounting(B)) | {"status": {"phase": "Failed"}},
    workload("Job", "once", pod=mounting(B))
    | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}},
]


@pytest.mark.parametrize("obj", DONE)
def test_what_was_saved_as_finished_holds_no_mount(offline, obj):
    report = offline(obj, workload("Deployment", "db", pod=mounting(A)))
    assert report["code"] == 0
    assert any("saved as finished" in note for note in report["notes"])


@pytest.mark.parametrize("status", [{"phase": "Running"}, {"conditions": 3}, {"conditions": [1]}])
@pytest.mark.parametrize("kind", ["Pod", "Job"])
def test_any_other_status_does(offline, kind, status):
    report = offline(
        workload(kind, "once", pod=mounting(B)) | {"status": status},
        workload("Deployment", "db", pod=mounting(A)),
    )
    assert pairs(report, "mount") == {"db-once"}


def test_a_gate_does_not_trust_a_status(secaudit):
    flags = "--offline", "--passthrough", "--policy-pack=selinux", "--node-selinux=on"
    result = secaudit.in_process(
        "audit", "-f", "-", *flags, stdin=[DONE[0], pod("db", **mounting(A))]
    )
    assert (result.code, result.out) == (1, "")


def test_saved_replicas_are_not_tied_to_their_nodes(offline):
    def saved(name, level):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name}
        references = [owner | {"controller": True}]
        return pod(
            name,
            metadata={"ownerReferences": references},
            **mounting(level, nodeName=f"node-{name}"),
        )

    (conflict,) = conflicts(offline(saved("a", A), saved("b", B)), "mount")
    assert conflict["needsSameNode"] is True
    assert "set spec.securityContext.seLinuxOptions" in conflict["fix"]["edits"][0]["instruction"]


@pytest.mark.parametrize("levels", [(A, B), (B, A)])
def test_each_copy_is_judged_but_not_against_the_other(offline, levels):
    copies = [workload("Deployment", "web", pod=mounting(level)) for level in levels]
    assert offline(*copies)["conflicts"] == []
    assert "db-web" in pairs(
        offline(*copies, workload("Deployment", "db", pod=mounting(A))), "mount"
    )
