import pytest

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.workloads.workload import Manifest
from tests.builders import manifest
from tests.fake_cluster import FakeCluster


def namespace(**labels):
    return manifest("v1", "Namespace", "shop", metadata={"labels": labels})


def planned(obj):
    return Manifest(Subject("", obj["kind"], obj["metadata"]["name"], obj["apiVersion"]), obj)


def test_an_object_is_read_once_however_it_is_asked_for():
    cluster = FakeCluster(namespace(team="a"))
    view = ClusterView(cluster)
    assert view.get(builtin("Namespace"), "shop") == view.find("Namespace", "shop")
    assert view.namespace_labels("shop") == {"team": "a"}
    assert cluster.reads == {"Namespace": 1}


def test_a_missing_object_is_no_fault():
    view = ClusterView(FakeCluster())
    assert (view.find("Namespace", "shop"), view.coverage().notes) == (None, ())


def test_a_forbidden_read_is_raised_or_recorded_and_never_taken_for_empty():
    view = ClusterView(FakeCluster(forbidden=["LimitRange"]))
    with pytest.raises(ClusterError):
        view.items(builtin("LimitRange"), "shop")
    assert view.find_all("LimitRange", "shop") is None
    (note,) = view.coverage().notes
    assert note.startswith("Cannot list limitranges")
    assert note.endswith("(forbidden).")


@pytest.mark.parametrize(
    ("live", "files", "labels"),
    [
        ([namespace(a="1", b="1")], [namespace(b="2")], {"a": "1", "b": "2"}),
        ([namespace(a="1")], [], {"a": "1"}),
        ([], [namespace(b="2")], {"b": "2"}),
    ],
)
def test_files_are_laid_over_the_cluster(live, files, labels):
    view = ClusterView(FakeCluster(*live), map(planned, files))
    assert view.as_applied("Namespace", "shop")["metadata"]["labels"] == labels
    assert view.get(builtin("Namespace"), "shop") == next(iter(live), None)


def test_a_custom_kind_does_not_pass_for_the_builtin_one_of_its_name():
    view = ClusterView(None, [planned(manifest("example.com/v1", "Namespace", "shop"))])
    assert (view.planned("Namespace", "shop"), view.all_planned("Namespace")) == (None, [])
