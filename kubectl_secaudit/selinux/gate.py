"""Finds out whether SELinuxMount is on, with no right beyond a dry-run of a pod."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice

from kubectl_secaudit.admission.dryrun import dry_run
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import Json, dig

_MOUNT_ON_FROM, _CHANGE_POLICY_ON_FROM = (1, 37), (1, 33)
_FIELD = "spec.securityContext.seLinuxChangePolicy"
_MOST_PROBES = 3

# Passes the restricted Pod Security level, and any quota that demands requests and limits.
_PROBE: Json = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"generateName": "secaudit-selinux-"},
    "spec": {
        "securityContext": {
            "seLinuxChangePolicy": "MountOption",
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [
            {
                "name": "probe",
                "image": "registry.k8s.io/pause:3.10",
                "resources": {"limits": {"cpu": "100m", "memory": "64Mi"}},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    },
}


@dataclass(frozen=True, slots=True)
class Gates:
    selinux_mount: bool
    # Whether new pods keep `seLinuxChangePolicy`, without which there is no opting out.
    change_policy: bool = True
    # How SELinuxMount was judged, where the server did not say so outright.
    note: str | None = None


def find_gates(
    cluster: Cluster | None, namespaces: Iterable[str], choice: str, *, probe: bool = True
) -> Gates:
    """`choice` is --selinux-mount. The probe is tried in the first few `namespaces`."""
    if cluster is None:
        gates = Gates(
            False, note="SELinuxMount is taken to be off; --selinux-mount=on says otherwise."
        )
    else:
        gates = _ask(cluster, islice(dict.fromkeys(namespaces), _MOST_PROBES if probe else 0))
    return gates if choice == "auto" else replace(gates, selinux_mount=choice == "on", note=None)


def _ask(cluster: Cluster, namespaces: Iterable[str]) -> Gates:
    why = "No dry-run could show the SELinuxMount gate"
    for namespace in namespaces:
        attempt = dry_run(cluster, builtin("Pod"), namespace, _PROBE)
        if any(cause.get("field") == _FIELD for cause in attempt.causes):
            return Gates(False)
        if dig(attempt.reply, *_FIELD.split(".")) == "MountOption":
            return Gates(True)
        if attempt.reply:
            return replace(
                _look_up(cluster, "Admission dropped seLinuxChangePolicy from a dry-run"),
                change_policy=False,
            )
    return _look_up(cluster, why)


def _look_up(cluster: Cluster, why: str) -> Gates:
    try:
        gates = cluster.feature_gates()
    except ClusterError:
        gates = None
    version = cluster.version()
    source = "from /metrics" if gates else "from the default of Kubernetes {}.{}".format(*version)
    on = (gates or {}).get("SELinuxMount", version >= _MOUNT_ON_FROM)
    change_policy = (gates or {}).get("SELinuxChangePolicy", version >= _CHANGE_POLICY_ON_FROM)
    return Gates(on, change_policy, f"{why}, so SELinuxMount={'on' if on else 'off'} is {source}.")
