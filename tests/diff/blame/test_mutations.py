"""What a record of the mutators' steps says about an injected container. No server runs."""

from copy import deepcopy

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
from tests.builders import container, manifest, pod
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


@pytest.mark.parametrize(
    "operation",
    [
        add("/spec/hostNetwork", True),
        add("/spec/automountServiceAccountToken", True),
        add("/spec/resources", {"limits": {"cpu": "4"}}),
        add("/spec/runtimeClassName", "sandboxed"),
        add(f"{PROXY}/resources/limits", {"memory": "1Gi"}),
        add("/spec/containers/-", container("late")),
        remove("/spec/tolerations/0"),
        remove("/spec/containers/0/imagePullPolicy"),
    ],
    ids=lambda operation: operation["path"],
)
def test_the_defaults_and_plugins_that_a_step_sets_off_leave_earlier_steps_alone(operation):
    limits = [{"type": "Container", "default": {"cpu": "1"}}]
    scheduling = {"nodeSelector": {"pool": "a"}, "tolerations": [{"operator": "Exists"}]}
    cluster = FakeCluster(
        manifest("v1", "LimitRange", "limits", spec={"limits": limits}),
        manifest("node.k8s.io/v1", "RuntimeClass", "sandboxed", scheduling=scheduling),
    )
    sent = pod(
        metadata={"namespace": "shop"},
        annotations={"team": "shop"},
        automountServiceAccountToken=False,
        volumes=[{"name": "data"}],
    )
    request = WriteRequest(builtin("Pod"), "shop", sent)
    record = Mutations("replay", PodSubmission(ClusterView(cluster), request))
    mounts = [{"name": "data", "mountPath": "/data"}]
    proxy = container("proxy", ports=[{"containerPort": 80}], volumeMounts=mounts)
    record.patch(Hook("webhook", "mesh", ""), [add("/spec/containers/-", proxy)])
    earlier = [record.submission.before_mutators, record.current, record.final_pod]
    before = deepcopy(earlier)

    record.patch(Hook("webhook", "next", ""), [operation, add("/spec/hostname", "web")])

    assert len(record.steps) == 2
    assert earlier == before
