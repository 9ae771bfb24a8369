"""A healthy meshed cluster: public workloads, and webhooks that add what real injectors added."""

import json
from contextlib import contextmanager
from copy import deepcopy

import jsonpatch

from tests.sandbox.cluster import Sandbox
from tests.sandbox.webhooks import Webhooks

MANIFESTS = ["cilium-1.16.5.yaml", "online-boutique.yaml", "longhorn.yaml", "kube-prometheus"]
# By its real name: a webhook's recording, and the namespaces whose pods it selects.
INJECTORS = {
    "linkerd-proxy-injector.linkerd.io": (
        "linkerd-edge-25.12.1/01-frontend-patched.json",
        ["default", "monitoring", "longhorn-system"],
    ),
    "mpod.kb.io": ("opentelemetry-operator-v0.146.0/08-serve-patched.json", ["default"]),
    "mutation.azure-workload-identity.io": (
        "azure-workload-identity-v1.3.0/01-paymentservice-patched.json",
        ["default", "longhorn-system"],
    ),
    "mutation.gatekeeper.sh": ("gatekeeper-v3.21.0/01-frontend-patched.json", ["default"]),
    "pod-identity-webhook.amazonaws.com": (
        "eks-pod-identity-v0.6.11/01-podid-patched.json",
        ["default", "monitoring"],
    ),
    "sgx.mutator.webhooks.intel.com": (
        "intel-sgx-v0.34.1/01-sgx-app-patched.json",
        ["longhorn-system"],
    ),
    "vault.hashicorp.com": (
        "vault-k8s-v1.7.2/06-vault-basic-patched.json",
        ["default", "monitoring"],
    ),
}


def add_items(target, old, new, field, key="name"):
    had = {item[key] for item in [*old.get(field, ()), *target.get(field, ())]}
    for index, item in enumerate(new.get(field, ())):
        if item[key] not in had:
            items = target.setdefault(field, [])
            items.insert(len(items) if index else 0, deepcopy(item))


def add_keys(target, old, new, field):
    for key, value in new.get(field, {}).items():
        if key not in old.get(field, {}):
            target.setdefault(field, {}).setdefault(key, value)


def recorded_injector(file):
    """A webhook's function that adds to any pod what the recorded patch added to its own."""
    recording = json.loads(file.read_text())
    before = recording["admissionReview"]["request"]["object"]
    after = jsonpatch.apply_patch(before, recording["replies"][0]["patch"])

    # The token's volume has another name in each pod, so the recorded mounts of it are left out.
    for container in [*after["spec"]["containers"], *after["spec"].get("initContainers", ())]:
        mounts = container.get("volumeMounts", [])
        mounts[:] = [each for each in mounts if not each["name"].startswith("kube-api-access-")]

    def inject(pod, _request):
        spec, old, new = pod["spec"], before["spec"], after["spec"]
        own = old["containers"][0]
        patched = next(each for each in new["containers"] if each["name"] == own["name"])
        for container in spec["containers"]:
            if not container["name"].startswith(("linkerd-", "vault-")):
                add_items(container, own, patched, "env")
                add_items(container, own, patched, "volumeMounts", "mountPath")
        for field in ("initContainers", "containers", "volumes"):
            add_items(spec, old, new, field)
        add_keys(spec, old, new, "securityContext")
        for field in ("labels", "annotations"):
            add_keys(pod["metadata"], before["metadata"], after["metadata"], field)

    return inject


def manifest_flags(shared_data):
    return [word for name in MANIFESTS for word in ("-f", str(shared_data / "manifests" / name))]


@contextmanager
def meshed_cluster(shared_data):
    with Sandbox() as cluster, Webhooks(cluster) as webhooks:
        cluster.make_namespace("monitoring")
        cluster.kubectl("apply", "--validate=false", *manifest_flags(shared_data))
        for name, (file, namespaces) in INJECTORS.items():
            chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
            webhooks.mutating(
                name,
                recorded_injector(shared_data / "injectors" / file),
                namespaceSelector={"matchExpressions": [chosen]},
            )
        yield cluster, webhooks
