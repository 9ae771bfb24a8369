"""Short ways to load targets, and to compare a predicted pod with a real one."""

import json
import re

from kubectl_secaudit.kube.cluster import connect
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.model.objects import clone
from kubectl_secaudit.workloads.files import file_targets
from kubectl_secaudit.workloads.targets import TargetSpec, load_targets
from kubectl_secaudit.workloads.workload import drop_bulk


def define_kind(cluster, group, kind):
    """A namespaced custom resource that takes any fields. Returns its apiVersion."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    cluster.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    return f"{group}/v1"


def from_text(text, *, namespace=None, warn=lambda _: None, **options):
    inputs = [("in.yaml", text.encode())]
    return file_targets(
        inputs,
        namespace=namespace,
        default_namespace="default",
        selector=None,
        warn=warn,
        **options,
    )


def from_objects(*objects, **options):
    return from_text("\n".join(json.dumps(obj, indent=1) for obj in objects), **options)


def client(kubeconfig):
    return connect(ConnectionOptions(kubeconfig=str(kubeconfig)))


def load(kubeconfig=None, *arguments, running_pods=False, **flags):
    return load_targets(
        TargetSpec(arguments, **flags),
        kubeconfig and client(kubeconfig),
        default_namespace="default",
        warn=lambda _: None,
        running_pods=running_pods,
    )


def names(targets):
    return [f"{each.subject.kind}/{each.subject.name}" for each in targets.workloads]


def comparable(pod):
    """Without generated names, uids, hashes and the order of claim volumes."""
    pod = clone(pod)
    drop_bulk(pod)
    metadata, (owner,) = pod["metadata"], pod["metadata"]["ownerReferences"]
    for field in ("uid", "resourceVersion", "creationTimestamp"):
        metadata.pop(field, None)
    if owner["kind"] != "StatefulSet":
        del metadata["name"]
    volumes = pod["spec"]["volumes"]
    claims = sum("persistentVolumeClaim" in volume for volume in volumes)
    volumes[:claims] = sorted(volumes[:claims], key=lambda volume: volume["name"])
    text = json.dumps(pod).replace(owner["uid"], "UID")
    for label in ("pod-template-hash", "controller-revision-hash"):
        if label in metadata["labels"]:
            text = text.replace(metadata["labels"][label].rpartition("-")[2], "HASH")
    text = re.sub(r"kube-api-access-\w{5}", "kube-api-access", text)
    return json.loads(re.sub(r"-\d{8}\b", "-MINUTE", text))


def dry_run(cluster, pod):
    """The real pod holds a StatefulSet's name, so the prediction goes in under another."""
    name = pod["metadata"].pop("name", None)
    admitted = cluster.create(pod, dry_run=True)
    admitted["metadata"]["name"] = name
    return admitted
