"""The defaults that the CEL packs add to objects are the server's."""

from kubectl_secaudit.audit.packs.cel.defaults import as_stored
from kubectl_secaudit.model.objects import clone
from tests.builders import deployment, manifest, role_binding


def _of_kind(kind, api_version="apps/v1", **spec):
    base = deployment(replicas=None)["spec"]
    if kind == "Job":
        base = {"template": {"spec": {**base["template"]["spec"], "restartPolicy": "Never"}}}
    return manifest(api_version, kind, "sample", spec={**base, **spec})


DEFAULTED = [
    _of_kind("Deployment"),
    _of_kind("Deployment", strategy={"type": "Recreate"}, replicas=0),
    _of_kind("DaemonSet"),
    _of_kind("ReplicaSet"),
    _of_kind("StatefulSet", serviceName="s"),
    _of_kind("StatefulSet", serviceName="s", updateStrategy={"type": "RollingUpdate"}),
    _of_kind("Job", "batch/v1"),
    _of_kind("Job", "batch/v1", parallelism=2),
    manifest("v1", "Service", "sample", spec={"ports": [{"port": 80}]}),
    manifest("v1", "Service", "sample", spec={"type": "LoadBalancer", "ports": [{"port": 80}]}),
    manifest("v1", "Secret", "sample", stringData={"k": "v"}),
    manifest(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "sample",
        spec={"egress": [{"ports": [{"port": 53}]}]},
    ),
    role_binding("view"),
    manifest(
        "batch/v1",
        "CronJob",
        "sample",
        spec={"schedule": "@daily", "jobTemplate": {"spec": _of_kind("Job")["spec"]}},
    ),
]
# The server allocates these, or derives them from a uid.
ALLOCATED = {"metadata", "status", "selector", "nodePort"}
ALLOCATED |= {"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"}


def _without_allocated(value):
    if isinstance(value, dict):
        return {k: _without_allocated(v) for k, v in value.items() if k not in ALLOCATED}
    return list(map(_without_allocated, value)) if isinstance(value, list) else value


def test_our_defaults_are_the_servers(cluster, namespace):
    for obj in DEFAULTED:
        stored = cluster.create(obj, namespace, dry_run=True)
        assert _without_allocated(as_stored(clone(obj))) == _without_allocated(stored)
