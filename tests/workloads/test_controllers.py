"""The predicted pod, with the real kube-controller-manager as the judge."""

import pytest

from kubectl_secaudit.model.objects import clone
from kubectl_secaudit.workloads.controllers import controller_pod
from tests.builders import workload
from tests.workloads.helpers import comparable, dry_run, from_objects, load

RICH_METADATA = {
    "name": "ignored",
    "namespace": "ignored",
    "annotations": {"example.com/note": "kept"},
    "finalizers": ["example.com/kept"],
}
CLAIMS = [
    {
        "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }
    for name in ("data", "logs")
]
VOLUMES = [{"name": "scratch", "emptyDir": {}}, {"name": "data", "emptyDir": {}}]
TOLERATIONS = [
    {
        "key": "node.kubernetes.io/unreachable",
        "operator": "Exists",
        "effect": "NoExecute",
        "tolerationSeconds": 5,
    },
    {"key": "node.kubernetes.io/disk-pressure", "operator": "Exists"},
    {"key": "node.kubernetes.io/pid-pressure", "effect": "NoSchedule"},
]
LINUX = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]}]}
AFFINITY = {
    "nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [LINUX, LINUX]},
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": LINUX}],
    }
}
INIT_CONTAINERS = [
    {"name": "plain", "image": "init", "env": [{"name": "A", "value": "1"}]},
    {"name": "own-index", "image": "init", "env": [{"name": "JOB_COMPLETION_INDEX", "value": "9"}]},
]
INDEXED = {"completionMode": "Indexed", "completions": 1}

CASES = {
    "Deployment": workload("Deployment", "web"),
    "ReplicaSet": workload("ReplicaSet", "web"),
    "ReplicationController": workload("ReplicationController", "web"),
    "StatefulSet": workload("StatefulSet", "db", serviceName="peers"),
    "StatefulSet with claims and a first ordinal": workload(
        "StatefulSet",
        "db",
        pod={"volumes": VOLUMES, "hostname": "replaced", "subdomain": "replaced"},
        ordinals={"start": 5},
        volumeClaimTemplates=CLAIMS,
    ),
    "DaemonSet": workload("DaemonSet", "agent"),
    "DaemonSet on the host's network": workload(
        "DaemonSet",
        "agent",
        pod={"hostNetwork": True, "tolerations": TOLERATIONS, "affinity": AFFINITY},
    ),
    "Job": workload("Job", "once"),
    "Job with its own selector": workload(
        "Job", "once", manualSelector=True, selector={"matchLabels": {"app": "once"}}
    ),
    "Indexed Job": workload("Job", "once", pod={"initContainers": INIT_CONTAINERS}, **INDEXED),
    "Job with a limit per index": workload("Job", "once", backoffLimitPerIndex=0, **INDEXED),
    "CronJob": workload("CronJob", "nightly"),
    "Indexed CronJob": workload("CronJob", "nightly", **INDEXED),
    "longest ReplicaSet": workload("ReplicaSet", "x" * 253),
    "longest Deployment": workload("Deployment", "x" * 242),
    "longest StatefulSet": workload("StatefulSet", "x" * 52, serviceName="peers"),
    "longest Indexed Job": workload("Job", "x" * 61, **INDEXED),
    "longest CronJob": workload("CronJob", "x" * 52),
}


@pytest.fixture(scope="module")
def namespaces(cluster):
    """Each case in a namespace of its own, all started at once."""
    made = {}
    for case, obj in CASES.items():
        made[case] = cluster.make_namespace()
        created = cluster.create(with_rich_template(obj), made[case])
        if obj["kind"] == "CronJob":
            # With a run overdue, the controller starts the latest one at once.
            cluster.set_status(created, {"lastScheduleTime": "2020-01-01T00:00:00Z"})
    return made


def with_rich_template(obj):
    obj = clone(obj)
    holder = obj["spec"].get("jobTemplate", obj)
    holder["spec"]["template"]["metadata"].update(RICH_METADATA)
    return obj


@pytest.mark.scenario
@pytest.mark.parametrize("source", ["file", "live"])
@pytest.mark.parametrize("case", CASES)
def test_the_predicted_pod_is_the_one_that_the_controller_makes(cluster, namespaces, case, source):
    namespace, obj = namespaces[case], with_rich_template(CASES[case])
    real = cluster.pods(namespace)[0]
    if source == "file":
        (found,) = from_objects(obj, namespace=namespace).workloads
    else:
        (found,) = load(cluster.kubeconfig, namespace=namespace).workloads
    node = None
    if obj["kind"] == "DaemonSet":
        required = real["spec"]["affinity"]["nodeAffinity"]
        (term,) = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        node = term["matchFields"][0]["values"][0]
    assert comparable(dry_run(cluster, controller_pod(found, node_name=node))) == comparable(real)


@pytest.mark.parametrize(
    "kind", ["Deployment", "ReplicationController", "StatefulSet", "DaemonSet", "CronJob"]
)
def test_the_account_is_one_that_may_create_the_pods(cluster, kind):
    (found,) = from_objects(CASES[kind]).workloads
    account = found.kind.controller_account
    answer = cluster.kubectl("auth", "can-i", "create", "pods", "--as", account, check=False)
    assert answer.out.strip() == "yes"


@pytest.mark.parametrize(
    "obj",
    [
        workload("Deployment", "x" * 253),
        workload("StatefulSet", "x" * 54),
        workload("Job", "unused", metadata={"name": None, "generateName": "x" * 62 + "-"}),
    ],
)
def test_a_made_up_suffix_leaves_a_long_name_valid(cluster, obj):
    (found,) = from_objects(obj).workloads
    assert cluster.create(controller_pod(found), dry_run=True)["metadata"]["uid"]


def predicted(obj):
    (found,) = from_objects(obj).workloads
    return controller_pod(found), found.kind.controller_account


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"])
def test_made_up_values_depend_on_the_name_and_not_on_the_template(kind):
    metadata = predicted(workload(kind, "a"))[0]["metadata"]
    assert predicted(workload(kind, "a", pod={"hostPID": True}))[0]["metadata"] == metadata
    other = predicted(workload(kind, "b"))[0]["metadata"]
    assert other["ownerReferences"][0]["uid"] != metadata["ownerReferences"][0]["uid"]


def test_a_rollout_acts_through_a_replica_set():
    pod, account = predicted(workload("Rollout", "web", api_version="argoproj.io/v1alpha1"))
    (owner,) = pod["metadata"]["ownerReferences"]
    made_up = pod["metadata"]["labels"]["rollouts-pod-template-hash"]
    assert (owner["kind"], owner["name"]) == ("ReplicaSet", f"web-{made_up}")
    assert account == "system:serviceaccount:kube-system:replicaset-controller"


def test_another_custom_resource_owns_its_pods_whatever_its_kind_is_called():
    version = "apps.kruise.io/v1beta1"
    obj = workload("StatefulSet", "db", api_version=version, volumeClaimTemplates=CLAIMS)
    pod, account = predicted(obj)
    assert pod["metadata"]["ownerReferences"][0]["apiVersion"] == version
    assert pod["metadata"]["labels"] == {"app": "db"}
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["data", "logs"]
    assert account is None


def test_a_pod_is_its_own_template():
    obj = workload("Pod", "solo", metadata={"namespace": "shop"})
    assert predicted(obj) == (obj, None)
