"""Installs admission policies on the real server, which judges our evaluation of them."""

import contextlib
import json

from kubectl_secaudit.apiserver.cel.review import Review, creation_request
from tests.sandbox.cluster import manifest

GROUP = "admissionregistration.k8s.io"
POD_RULE = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "operations": ["CREATE"],
    "resources": ["pods"],
}


def validating_policy(name="policy", **spec):
    spec = {"matchConstraints": {"resourceRules": [POD_RULE]}, **spec}
    return manifest(f"{GROUP}/v1", "ValidatingAdmissionPolicy", name, spec=spec)


def binding_for(policy, namespace, **spec):
    name = policy["metadata"]["name"]
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    spec = {"policyName": name, "matchResources": {"namespaceSelector": selector}, **spec}
    return manifest(policy["apiVersion"], f"{policy['kind']}Binding", name, spec=spec)


@contextlib.contextmanager
def installed(cluster, objects):
    with contextlib.ExitStack() as stack:
        for obj in objects:
            stack.callback(cluster.delete, cluster.create(obj))
        yield


def dry_run(cluster, obj, namespace):
    path = f"{cluster.collection(obj, namespace)}?dryRun=All"
    return cluster.request("POST", path, obj, check=False)


def warnings_of(reply):
    return [json.loads(text.removeprefix("299 - ")) for text in reply.headers.getlist("Warning")]


def pod_review(pod, namespace_object=None):
    return Review(pod, creation_request(pod, "pods"), namespace_object)
