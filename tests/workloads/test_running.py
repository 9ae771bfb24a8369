"""Running pods beside what their controllers submitted, read with only the `view` role."""

import pytest

from kubectl_secaudit.workloads.running import RunningPods
from tests.builders import owned_by, workload
from tests.workloads.helpers import client, comparable, define_kind, dry_run, from_objects, load

OLD_IMAGE = "registry.example.com/app:1"
NEW_IMAGE = {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "new"}]}}}}
CLAIM = {
    "metadata": {"name": "data"},
    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
}


@pytest.fixture(scope="module")
def viewer(cluster):
    return cluster.user(role="view").kubeconfig


@pytest.fixture
def running(viewer, namespace):
    """The pods of a workload as written in a file, or of the live one that a string names."""

    def find(target):
        if isinstance(target, str):
            (found,) = load(viewer, target, namespace=namespace, running_pods=True).workloads
        else:
            (found,) = from_objects(target, namespace=namespace).workloads
        return RunningPods(client(viewer)).of(found)

    return find


def image(pod):
    return pod["spec"]["containers"][0]["image"]


def pod_names(found):
    return [each.pod["metadata"]["name"] for each in found]


@pytest.mark.parametrize(
    ("obj", "count"),
    [
        (workload("Deployment", "a", replicas=2), 2),
        (workload("ReplicaSet", "a"), 1),
        (workload("ReplicationController", "a"), 1),
        (workload("DaemonSet", "a", pod={"hostNetwork": True}), 1),
        (
            workload(
                "StatefulSet",
                "a",
                replicas=2,
                podManagementPolicy="Parallel",
                volumeClaimTemplates=[CLAIM],
            ),
            2,
        ),
        (
            workload(
                "Job",
                "a",
                completionMode="Indexed",
                completions=2,
                parallelism=2,
                backoffLimitPerIndex=1,
            ),
            2,
        ),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_the_submitted_pod_becomes_the_running_one(cluster, namespace, running, obj, count):
    cluster.create(obj, namespace)
    cluster.create(workload("Pod", "lookalike", metadata={"labels": {"other": "a"}}), namespace)
    cluster.pods(namespace, "app=a", at_least=count)
    for target in (f"{obj['kind']}/a", obj):
        found = running(target)
        assert len(found) >= count
        for each in found:
            for field in ("labels", "ownerReferences"):
                assert each.submitted["metadata"][field] == each.pod["metadata"][field]
            assert comparable(dry_run(cluster, each.submitted)) == comparable(each.pod)


def test_a_deployment_in_mid_rollout(cluster, namespace, running):
    web = cluster.create(workload("Deployment", "web"), namespace)
    cluster.pods(namespace)
    cluster.patch(web, NEW_IMAGE)
    cluster.pods(namespace, at_least=2)
    images = {(image(each.pod), image(each.submitted)) for each in running("deploy/web")}
    assert images == {(OLD_IMAGE, OLD_IMAGE), ("new", "new")}


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
def test_an_old_pod_is_compared_with_its_own_revision(cluster, namespace, running, kind):
    owner = cluster.create(workload(kind, "a", updateStrategy={"type": "OnDelete"}), namespace)
    cluster.pods(namespace)
    cluster.patch(owner, NEW_IMAGE)
    assert {image(each.submitted) for each in running(f"{kind}/a")} == {OLD_IMAGE}

    path = f"/apis/apps/v1/namespaces/{namespace}/controllerrevisions"
    cluster.wait_for(lambda: len(cluster.items(path)) == 2, "the second revision")
    first = min(cluster.items(path), key=lambda revision: revision["revision"])
    cluster.delete(f"{path}/{first['metadata']['name']}")
    assert {each.submitted for each in running(f"{kind}/a")} == {None}


def test_a_cron_job_and_a_custom_resource_reach_their_pods(cluster, namespace, running):
    version = define_kind(cluster, "running.example.com", "Canary")
    nightly, canary = workload("CronJob", "nightly"), workload("Canary", "c", api_version=version)
    for parent, kind in ((nightly, "Job"), (canary, "ReplicaSet")):
        metadata = owned_by(cluster.create(parent, namespace))
        cluster.create(workload(kind, kind.lower(), metadata=metadata), namespace)
    cluster.create(workload("Pod", "direct", metadata=metadata), namespace)
    cluster.pods(namespace, at_least=3)

    def owners(target):
        return [
            each.submitted["metadata"]["ownerReferences"][0]["kind"] for each in running(target)
        ]

    assert owners(nightly) == ["Job"]
    assert owners(canary) == ["Canary", "ReplicaSet"]


def test_leaves_out_terminating_pods_and_finished_ones_beside_others(cluster, namespace, running):
    job = workload("Job", "a", completions=3, parallelism=3, podReplacementPolicy="Failed")
    job["spec"]["template"]["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.create(job, namespace)
    terminating, finished, active = cluster.pods(namespace, at_least=3)
    cluster.delete(terminating)
    cluster.set_status(finished, {"phase": "Succeeded"})
    assert pod_names(running("job/a")) == [active["metadata"]["name"]]
    cluster.set_status(active, {"phase": "Succeeded"})
    assert pod_names(running("job/a")) == [pod["metadata"]["name"] for pod in (finished, active)]


def test_a_pod_finds_its_namesake_and_an_undeployed_workload_nothing(cluster, namespace, running):
    written = workload("Pod", "solo", metadata={"namespace": namespace})
    live = cluster.create(written)
    (found,) = running(written)
    assert (found.pod["metadata"]["uid"], found.submitted) == (live["metadata"]["uid"], written)
    assert pod_names(running("pod/solo")) == ["solo"]
    for kind in ("Pod", "Deployment", "StatefulSet"):
        assert running(workload(kind, "absent")) == []
