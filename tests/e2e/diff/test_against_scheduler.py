"""The real DaemonSet controller and scheduler judge what `diff` says about nodes."""

import random
import re

import pytest

from tests.builders import container, in_namespace, workload
from tests.e2e.results import by_name
from tests.sandbox.commands import Secaudit
from tests.sandbox.webhooks import Webhooks

pytestmark = pytest.mark.slow

LABELS = {"disk": ("ssd", "hdd"), "zone": ("a", "b"), "size": ("1", "5")}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Every node has more of this than all pods together ask for, or none, so other pods do not matter.
DEVICE = "example.com/device"


def add_random_node(cluster, rng, name):
    labels = {key: rng.choice(values) for key, values in LABELS.items() if rng.random() < 0.8}
    allocatable = {"pods": "500", "cpu": "64", "memory": "64Gi", DEVICE: rng.choice(("0", "999"))}
    node = cluster.add_node(name, labels, allocatable=allocatable)
    if rng.random() < 0.4:
        effect = rng.choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))
        taint = {"key": "team", "value": rng.choice("xy"), "effect": effect}
        cluster.patch(node, {"spec": {"taints": [taint]}})


def random_expression(rng):
    key = rng.choice(list(LABELS))
    operator = rng.choice(("In", "NotIn", "Exists", "DoesNotExist", *["Gt"] * (key == "size")))
    values = {} if "Exist" in operator else {"values": [rng.choice(LABELS[key])]}
    return {"key": key, "operator": operator, **values}


def random_template(rng):
    spec = {}
    if rng.random() < 0.3:
        spec["nodeSelector"] = {"zone": rng.choice("ab")}
    if rng.random() < 0.3:
        terms = [{"matchExpressions": [random_expression(rng)]} for _ in range(rng.randint(1, 2))]
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    if rng.random() < 0.6:
        spec["tolerations"] = [{"key": "team", "operator": "Equal", "value": rng.choice("xy")}]
    return spec


def mutate(pod, _request):
    """The same random changes for every pod of one workload."""
    rng, spec = random.Random(pod["metadata"]["labels"]["app"]), pod["spec"]
    if rng.random() < 0.4:
        spec.setdefault("nodeSelector", {})["disk"] = rng.choice(("ssd", "hdd", "tape"))
    if rng.random() < 0.4:
        affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
        expression = random_expression(rng)
        for term in affinity.setdefault(REQUIRED, {"nodeSelectorTerms": [{}]})["nodeSelectorTerms"]:
            term.setdefault("matchExpressions", []).append(expression)
    if rng.random() < 0.3:
        spec["containers"].append(container("agent", resources={"limits": {DEVICE: "1"}}))
    if rng.random() < 0.3 and spec["tolerations"][0]["key"] == "team":
        spec["tolerations"][0]["value"] = "z"


def scheduled(pod):
    """True or False once the scheduler has decided."""
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return {"True": True, "False": False}.get(conditions.get("PodScheduled"))


def decided_pods(cluster, namespace, objects):
    """Each workload's pods, once the controllers have made them all and each has a verdict."""

    def settled():
        made = cluster.get(f"/apis/apps/v1/namespaces/{namespace}/daemonsets")["items"]
        if not all(each["status"].get("observedGeneration") for each in made):
            return None
        wanted = sum(each["status"]["desiredNumberScheduled"] for each in made)
        pods = cluster.pods(namespace, at_least=wanted + len(objects) - len(made))
        return None not in map(scheduled, pods) and pods

    pods = cluster.wait_for(settled, "the scheduler's verdicts")
    return {
        name: [scheduled(pod) for pod in pods if pod["metadata"]["labels"]["app"] == name]
        for name in (each["metadata"]["name"] for each in objects)
    }


@pytest.mark.parametrize("seed", [1, 2])
def test_a_pod_is_unschedulable_exactly_where_diff_says_so(new_cluster, seed):
    cluster, rng = new_cluster(), random.Random(seed)
    cluster.kubectl("delete", "nodes", "--all")
    for number in range(5):
        add_random_node(cluster, rng, f"n{number}")
    cluster.start_scheduler()
    changed, plain = cluster.make_namespace(), cluster.make_namespace()
    objects = [
        workload(kind, f"w{seed}-{kind.lower()}-{number}", pod=random_template(rng), **spec)
        for kind, spec in (("DaemonSet", {}), ("Deployment", {"replicas": 1}))
        for number in range(30)
    ]
    with Webhooks(cluster, changed) as webhooks:
        webhooks.mutating("platform", mutate)
        files = [in_namespace(changed, each) for each in objects]
        result = Secaudit(cluster.kubeconfig)("diff", "-f", "-", "-o", "json", stdin=files)
        for namespace in (changed, plain):
            for each in objects:
                cluster.create(each, namespace)
        after, before = (decided_pods(cluster, each, objects) for each in (changed, plain))
    outcomes = set()
    for name, found in by_name(result).items():
        flagged = [c for c in found["changes"] if c["check"] in ("daemon-set-nodes", "no-node")]
        lost = sum(before[name]) - sum(after[name])
        outcomes.add((found["kind"], lost > 0))
        if any(before[name]) or found["kind"] == "DaemonSet":
            assert bool(flagged) == (lost > 0), (name, found["changes"])
        if found["kind"] == "DaemonSet" and flagged:
            text = " ".join(each["message"] for each in flagged)
            counts = [tuple(map(int, each)) for each in re.findall(r"on (\d+) of its (\d+)", text)]
            assert {total for _, total in counts} == {len(after[name])}
            assert max(counts)[0] <= lost <= sum(count for count, _ in counts)
    assert len(outcomes) == 4, "the scene must have both outcomes for both kinds"
