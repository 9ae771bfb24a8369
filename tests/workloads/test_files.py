"""Targets from files: which objects are workloads, and in which namespace."""

import pytest
import yaml

from kubectl_secaudit.model.errors import InputError
from tests.builders import manifest, owned_by, workload
from tests.paths import parse
from tests.workloads.helpers import from_objects, from_text, load, names

WEB = workload("Deployment", "web")
ROLLOUT = workload("Rollout", "canary", api_version="argoproj.io/v1alpha1")


def test_lists_may_be_nested_typed_or_empty():
    def listed(kind, items, version="v1"):
        return {"apiVersion": version, "kind": kind, "items": items}

    bare = {key: WEB[key] for key in ("metadata", "spec")}
    inner = [listed("DeploymentList", [bare], "apps/v1"), listed("PodList", None), ROLLOUT]
    targets = from_objects(listed("List", [listed("List", inner), workload("Pod", "solo")]))
    assert names(targets) == ["Deployment/web", "Pod/solo", "Rollout/canary"]
    with pytest.raises(InputError, match="no Kubernetes object"):
        from_objects(listed("List", []))


def test_says_which_namespace_it_assumed():
    own = workload("Job", "own", metadata={"namespace": "shop"})
    targets = from_objects(WEB, own)
    assert [each.object()["metadata"]["namespace"] for each in targets.workloads] == [
        "default",
        "shop",
    ]
    assert targets.coverage.notes == (
        "Assumed the namespace default for 1 workload that names none.",
    )
    assert from_objects(own).coverage.notes == ()
    with pytest.raises(InputError, match=r"in\.yaml:6: .* does not match -n other; .* -n shop"):
        from_objects(own, namespace="other")


def test_cluster_scoped_objects_have_no_namespace():
    definition = {"group": "example.com", "names": {"kind": "Fleet"}, "scope": "Cluster"}
    targets = from_objects(
        manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "a", metadata={"namespace": "x"}),
        manifest("example.com/v1", "Fleet", "a"),
        manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a", spec=definition),
        manifest("cert-manager.io/v1", "ClusterIssuer", "a"),
        manifest("postgresql.cnpg.io/v1", "Cluster", "a"),
        manifest("v1", "Service", "a"),
        namespace="shop",
    )
    namespaced = {m.subject.kind: m.object["metadata"].get("namespace") for m in targets.others}
    assert {kind for kind in namespaced if namespaced[kind]} == {"Cluster", "Service"}
    assert {m.subject.namespace for m in targets.others} == {"", "shop"}


def test_counts_what_may_make_pods_but_holds_no_template():
    patch = {"template": {"spec": {"containers": [{"name": "app"}]}}}
    may_make_pods = [
        manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "a"),
        manifest("monitoring.coreos.com/v1", "Prometheus", "a", spec={"containers": []}),
        manifest("argoproj.io/v1alpha1", "Rollout", "a", spec={"workloadRef": {"name": "web"}}),
        manifest(
            "kubevirt.io/v1", "VirtualMachine", "a", spec={"template": {"spec": {"domain": {}}}}
        ),
        manifest("example.com/v1", "Letter", "a", spec={"template": "Dear {{ name }}"}),
        manifest("example.com/v1", "Patched", "a", spec=patch),
        manifest("batch.volcano.sh/v1alpha1", "Job", "a", spec={"tasks": []}),
        workload("Service", "a", api_version="serving.knative.dev/v1"),
    ]
    podless = [
        manifest("monitoring.coreos.com/v1", "ServiceMonitor", "a"),
        manifest("bitnami.com/v1alpha1", "SealedSecret", "a", spec={"template": {}}),
        manifest("gateway.networking.k8s.io/v1", "HTTPRoute", "a"),
        manifest("v1", "ConfigMap", "a"),
    ]
    targets = from_objects(*may_make_pods, *podless)
    assert targets.workloads == ()
    assert [subject.kind for subject in targets.coverage.without_template] == sorted(
        obj["kind"] for obj in may_make_pods
    )


def test_the_same_object_twice_is_checked_once_unless_it_differs():
    warnings = []
    changed = workload("Deployment", "web", pod={"hostPID": True})
    service = manifest("v1", "Service", "web")
    targets = from_objects(WEB, service, WEB, service, warn=warnings.append)
    assert (len(targets.workloads), len(targets.others), warnings) == (1, 1, [])
    targets = from_objects(WEB, changed, changed, warn=warnings.append)
    assert [each.template()["spec"].get("hostPID") for each in targets.workloads] == [None, True]
    (warning,) = warnings
    assert "Deployment default/web differs from its copy at in.yaml:1; both are checked" in warning


def test_objects_with_generated_names_are_all_kept():
    job = workload("Job", "a", metadata={"name": None, "generateName": "migrate-"})
    assert names(from_objects(job, job)) == ["Job/migrate-", "Job/migrate-"]


def test_objects_that_own_each_other_do_not_vanish():
    one, other = workload("Job", "one"), workload("Job", "other")
    one["metadata"] |= {"uid": "1", **owned_by(other)}
    other["metadata"] |= {"uid": "2", **owned_by(one)}
    assert names(from_objects(one, other)) == ["Job/one", "Job/other"]


def test_only_a_saved_object_is_left_to_its_owner_and_not_at_a_gate():
    written = workload("Pod", "written", metadata=owned_by(WEB))
    saved = workload("Pod", "saved", metadata={"uid": "1", **owned_by(WEB)})
    assert names(from_objects(WEB, written, saved)) == ["Deployment/web", "Pod/written"]
    assert "Pod/saved" in names(from_objects(WEB, saved, keep_owned=True))
    assert names(from_objects(saved)) == ["Pod/saved"]


def test_a_finding_leads_back_to_its_line():
    text = """\
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec:
      containers:
      - name: first
      - name: second
        securityContext:
          privileged: true
"""
    targets = from_text(text)
    line = targets.workloads[0].subject.origin.line
    assert line() == 7
    assert line(parse("spec.containers[second].securityContext.privileged")) == 17
    assert line(parse("spec.containers[first].securityContext.privileged")) == 14
    assert line(parse("spec.containers[injected].image")) == 13
    assert targets.others[0].subject.origin.line(parse("spec.type")) == 5


@pytest.mark.parametrize("output", ["yaml", "json"])
def test_saved_live_objects_give_the_clean_files_workloads(cluster, namespace, output):
    kinds = ["DaemonSet", "Deployment", "Job", "ReplicationController", "StatefulSet"]
    written = [workload(kind, kind.lower(), metadata={"namespace": namespace}) for kind in kinds]
    cluster.kubectl(
        "apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": written}
    )
    cluster.pods(namespace, at_least=len(kinds))
    saved = cluster.kubectl("get", "all", "-n", namespace, "-o", output, "--show-managed-fields")
    for again, clean in zip(from_text(saved.out).workloads, written, strict=True):
        obj = again.object()
        assert (
            obj["metadata"].items()
            <= {**clean["metadata"], "labels": {"app": obj["kind"].lower()}}.items()
        )
        assert again.template()["metadata"] == clean["spec"]["template"]["metadata"]
        assert "status" not in obj
        obj["metadata"]["name"] = "again"
        assert cluster.create(obj, dry_run=True)


def test_every_public_manifest_is_read(shared_data):
    folder = shared_data / "manifests"
    targets = load(files=(str(folder),), recursive=True)
    expected = [
        obj["metadata"]["name"]
        for path in folder.rglob("*.yaml")
        for obj in yaml.load_all(path.read_text(), yaml.CBaseLoader)
        if obj and obj["kind"] in ("Deployment", "DaemonSet", "StatefulSet", "Job")
    ]
    assert sorted(each.subject.name for each in targets.workloads) == sorted(expected)
