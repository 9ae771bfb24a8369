"""Finds out whether SELinuxMount is on, with no right beyond a dry-run of a pod."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from kubectl_secaudit.admission.dry_run import DryRun, dry_run
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import FAULT_CODES, ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.objects import Json, clone, dig
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap

_MOUNT_ON_FROM, _CHANGE_POLICY_ON_FROM = (1, 37), (1, 33)
_FIELD = "spec.securityContext.seLinuxChangePolicy"
_MOST_PROBES = 3
_TAKEN_AS_OFF = "SELinuxMount is taken to be off. Pass --selinux-mount=on if it is on."

# Passes the restricted Pod Security level, and any quota that demands requests and limits.
_PROBE: Json = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"generateName": "secaudit-selinux-"},
    "spec": {
        "securityContext": {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [
            {
                "name": "probe",
                "image": "busybox:1.37",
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
class SELinuxGates:
    selinux_mount: bool
    # Whether new pods keep `seLinuxChangePolicy`, without which there is no opting out.
    change_policy: bool = True
    # How SELinuxMount was judged, where the server did not say so outright.
    coverage: Coverage = field(default_factory=Coverage)


def find_gates(
    cluster: Cluster | None, namespaces: Iterable[str], choice: str, *, probe: bool = True
) -> SELinuxGates:
    """`choice` is --selinux-mount. The probe is tried in the first few `namespaces`."""
    if cluster is None:
        gates = SELinuxGates(False, coverage=Coverage((_TAKEN_AS_OFF,)))
    else:
        gates = _ask(cluster, islice(dict.fromkeys(namespaces), _MOST_PROBES if probe else 0))
    return gates if choice == "auto" else SELinuxGates(choice == "on", gates.change_policy)


def _ask(cluster: Cluster, namespaces: Iterable[str]) -> SELinuxGates:
    for namespace in namespaces:
        attempt = _probe(cluster, namespace, "MountOption")
        if attempt.code in FAULT_CODES:
            break
        if attempt.code == ReasonCode.WEBHOOK_DOWN:
            continue
        if _complaint(attempt):
            return SELinuxGates(False)
        if dig(attempt.reply, *_FIELD.split(".")) == "MountOption":
            return SELinuxGates(True)
        if attempt.reply:
            return _look_up(cluster, "A dry-run lost its seLinuxChangePolicy")
        # A quota or policy may refuse any valid pod. An invalid one is answered before they are
        # asked, with the values that the server supports.
        if complaint := _complaint(_probe(cluster, namespace, "Unsupported")):
            return SELinuxGates("MountOption" in complaint)
    return _look_up(cluster, "No dry-run could show the gate")


def _probe(cluster: Cluster, namespace: str, change_policy: str) -> DryRun:
    pod = clone(_PROBE)
    pod["spec"]["securityContext"]["seLinuxChangePolicy"] = change_policy
    return dry_run(cluster, builtin("Pod"), namespace, pod)


def _complaint(attempt: DryRun) -> str | None:
    causes = (cause for cause in attempt.causes if cause.get("field") == _FIELD)
    return next((str(cause.get("message")) for cause in causes), None)


def _look_up(cluster: Cluster, why: str) -> SELinuxGates:
    try:
        version = cluster.version()
        gates = cluster.feature_gates() or {}
    except ClusterError as error:
        reason = f"Could not learn whether SELinuxMount is on. {error}"
        return SELinuxGates(False, coverage=Coverage(gaps=(Gap(reason, error.reason_code),)))
    on = gates.get("SELinuxMount", version >= _MOUNT_ON_FROM)
    change_policy = gates.get("SELinuxChangePolicy", version >= _CHANGE_POLICY_ON_FROM)
    source = "/metrics" if gates else "the default of Kubernetes {}.{}".format(*version)
    note = f"{why}, so SELinuxMount={'on' if on else 'off'} comes from {source}."
    return SELinuxGates(on, change_policy, Coverage((note,)))
