"""What a record of the mutators' steps says about an injected container. No server runs."""

import pytest

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.submission import PodSubmission
from kubectl_secaudit.diff.blame.mutations import (
    Mutations,
    inner_changes,
    later_mutators,
    undone_additions,
)
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.field_path import named, render
from tests.builders import container, pod
from tests.fake_cluster import FakeCluster

PROXY = "/spec/containers/1"


def add(path, value):
    return {"op": "add", "path": path, "value": value}


def remove(path):
    return {"op": "remove", "path": path}


def after_injection(*operations):
    """The webhook `mesh` adds a proxy. Then `a`, `b` and so on each apply one operation."""
    request = WriteRequest(builtin("Pod"), "shop", pod(metadata={"namespace": "shop"}))
    record = Mutations("replay", PodSubmission(ClusterView(FakeCluster()), request))
    proxy = container("proxy", env=[{"name": "A"}], securityContext={"runAsUser": 1})
    record.patch(Hook("webhook", "mesh", ""), [add("/spec/containers/-", proxy)])
    for name, operation in zip("abc", operations, strict=False):
        record.patch(Hook("webhook", name, ""), [operation])
    return record


@pytest.mark.parametrize(
    ("operations", "names"),
    [
        ([add("/spec/hostname", "web")], ""),
        ([add(f"{PROXY}/env/-", {"name": "B"}), add(f"{PROXY}/env/0", {"name": "C"})], "ab"),
        ([add(f"{PROXY}/image", "one:1"), add(f"{PROXY}/image", "other:1")], "b"),
        ([add(f"{PROXY}/env/-", {"name": "B"}), remove(f"{PROXY}/env/1")], "b"),
        ([remove(f"{PROXY}/securityContext/runAsUser"), add(f"{PROXY}/tty", True)], "ab"),
    ],
)
def test_later_mutators_are_those_whose_inner_changes_last(operations, names):
    record = after_injection(*operations)
    admitted, path = record.final_pod, ("spec", "containers", named("proxy"))
    assert "".join(each.name for each in later_mutators(record, path, admitted)) == names
    assert "".join(each.name for _, each in inner_changes(record, admitted)) == names


def test_nobody_is_named_if_the_servers_container_is_another():
    record = after_injection(add(f"{PROXY}/tty", True))
    admitted = after_injection(add(f"{PROXY}/stdin", True)).final_pod
    assert not list(later_mutators(record, ("spec", "containers", named("proxy")), admitted))


@pytest.mark.parametrize(
    ("operation", "lost"),
    [
        (add(f"{PROXY}/env/0", {"name": "B"}), []),
        (add(f"{PROXY}/env", [{"name": "B"}, {"name": "C"}]), ["env[A]"]),
        (add(f"{PROXY}/securityContext", {"runAsGroup": 1}), ["securityContext.runAsUser"]),
    ],
)
def test_a_loss_is_found_in_a_step_that_also_adds(operation, lost):
    record = after_injection(operation)
    found = [render(change.path[3:]) for change, _, _ in undone_additions(record, record.final_pod)]
    assert found == lost
