import pytest

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.submission import PodSubmission
from kubectl_secaudit.diff.builtin import builtin_cause, possible_plugins
from kubectl_secaudit.diff.compare import compare
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import clone
from tests.builders import pod
from tests.fake_cluster import FakeCluster


def only_change(cluster, sent, edit):
    view = ClusterView(cluster)
    submission = PodSubmission(view, WriteRequest(builtin("Pod"), "shop", sent))
    admitted = clone(submission.expected)
    edit(admitted["spec"])
    (change,) = compare(submission.expected, admitted)
    return view, submission, admitted, change


@pytest.mark.parametrize(
    ("release", "limit", "cause"), [(37, "1Gi", "defaults"), (37, "2Gi", None), (36, "1Gi", None)]
)
def test_a_new_server_fills_in_pod_level_limits_after_admission(release, limit, cause):
    sent = pod(
        app={"resources": {"limits": {"memory": "1Gi"}}}, resources={"requests": {"memory": "1Gi"}}
    )
    found = only_change(
        FakeCluster(release=release),
        sent,
        lambda spec: spec["resources"].update(limits={"memory": limit}),
    )
    assert builtin_cause(*found) == cause


@pytest.mark.parametrize("is_openshift", [True, False])
def test_a_constraint_may_have_written_a_whole_selinux_label(is_openshift):
    cluster = FakeCluster()
    cluster.serves_group = lambda _group: is_openshift
    label = {"type": "spc_t", "level": "s0:c1,c2"}
    found = only_change(
        cluster,
        pod(annotations={"openshift.io/scc": "custom"}),
        lambda spec: spec["securityContext"].update(seLinuxOptions=label),
    )
    assert builtin_cause(*found) is None
    assert possible_plugins(*found) == ("SecurityContextConstraint",) * is_openshift
