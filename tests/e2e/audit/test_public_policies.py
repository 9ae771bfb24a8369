"""Sixty public policies give the server's result on real workloads. `-s` shows the figures."""

import json
import re
from collections import Counter, defaultdict

import pytest
import yaml

from kubectl_secaudit.apiserver.cel.review import Review, creation_request
from kubectl_secaudit.apiserver.cel.validating import Decision, ValidatingPolicy
from kubectl_secaudit.manifests.read import read_documents
from tests.apiserver.cel import server

WORKLOADS = ("Pod", "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "Job", "CronJob")
WARNING = re.compile(
    r"Validation failed for ValidatingAdmissionPolicy '(p\d+)' with binding '\w+': (.*)", re.DOTALL
)
# The server drops a reply's warnings beyond this length, so each namespace gets a few policies.
WARNING_LIMIT, POLICIES_PER_NAMESPACE = 4096, 10


def workloads_in(folder):
    unique = {}
    for path in sorted(folder.rglob("*.yaml")):
        for obj in (d.value for d in read_documents(path.read_bytes(), path.name, print)):
            if obj and obj["kind"] in WORKLOADS:
                metadata = obj["metadata"]
                metadata.pop("namespace", None)
                name = metadata.pop("name").replace("_", "-")
                unique.setdefault(json.dumps(obj, sort_keys=True), obj)
                metadata["name"] = name
    return list(unique.values())


def install(cluster, folder):
    """Returns the parameters, and each namespace's policies by name."""
    cluster.create(yaml.safe_load((folder / "parameters-crd.yaml").read_text()))
    params = cluster.create(yaml.safe_load((folder / "parameters.yaml").read_text()))
    documents = [yaml.safe_load(path.read_text()) for path in sorted(folder.glob("C-*.yaml"))]
    assert len(documents) == 60
    # Once the last policy is live, with its parameters, so are all before it.
    kind = {"apiVersion": params["apiVersion"], "kind": params["kind"]}
    last = {"expression": "!has(params.settings)", "message": "all live"}
    documents.append(server.validating_policy(paramKind=kind, validations=[last]))
    reference = {"name": params["metadata"]["name"], "parameterNotFoundAction": "Deny"}
    policies = defaultdict(dict)
    for index, document in enumerate(documents):
        if index % POLICIES_PER_NAMESPACE == 0:
            namespace = cluster.make_namespace()
        document["metadata"] = {"name": f"p{index}"}
        cluster.create(document)
        extra = {"paramRef": reference} if "paramKind" in document["spec"] else {}
        cluster.create(server.binding_for(document, namespace, validationActions=["Warn"], **extra))
        policies[namespace][f"p{index}"] = ValidatingPolicy(document)
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}
    pod["spec"] = {"containers": [{"name": "a", "image": "a"}]}
    cluster.wait_for(
        lambda: "all live" in str(server.warnings_of(server.dry_run(cluster, pod, namespace))),
        "the policies",
        90,
    )
    del policies[namespace]
    return params, policies


def complaints_in(reply):
    warnings = server.warnings_of(reply)
    assert sum(map(len, warnings)) < WARNING_LIMIT - 256
    complaints = defaultdict(set)
    for match in filter(None, map(WARNING.match, warnings)):
        complaints[match[1]].add(match[2])
    return complaints


def compare(evaluation, complaints):
    messages = {text for text in complaints if not text.startswith("expression '")}
    if evaluation.errors and messages == complaints:
        return "an error here only"
    assert set(evaluation.messages) == messages
    assert bool(evaluation.errors) == (messages != complaints)
    return evaluation.outcome.value


@pytest.mark.slow
def test_results_and_messages_are_the_servers(new_cluster, shared_data):
    cluster = new_cluster(controllers=())
    params, policies = install(cluster, shared_data / "cel-policies")
    workloads = workloads_in(shared_data / "manifests") + workloads_in(shared_data / "pod-security")
    counts, judged = Counter(), set()
    for namespace, named in policies.items():
        namespace_object = cluster.get(f"/api/v1/namespaces/{namespace}")
        for index, workload in enumerate(workloads):
            reply = server.dry_run(cluster, workload, namespace)
            if not reply.ok:  # Some fixtures are not valid pods.
                continue
            judged.add(index)
            obj, complaints = reply.json, complaints_in(reply)
            review = Review(obj, creation_request(obj, f"{obj['kind'].lower()}s"), namespace_object)
            for name, policy in named.items():
                evaluation = policy.judge(review, params if "paramKind" in policy.spec else None)
                counts[compare(evaluation, complaints[name])] += 1
    matched = counts.total() - counts[Decision.NOT_MATCHED.value]
    agreement = 1 - counts["an error here only"] / matched
    print(f"\n{len(judged)} of {len(workloads)} workloads: {dict(counts)}")
    print(f"{agreement:.2%} of the {matched} results of matching policies agree")
    assert len(judged) > 0.8 * len(workloads)
    assert min(counts["passed"], counts["failed"]) > 1000
    assert agreement >= 0.99
