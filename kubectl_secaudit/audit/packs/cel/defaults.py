"""Adds the API server's defaults to objects from files, since policies expect them.

Only workloads are dry-run. A dry-run of other objects would need the right to create every kind,
and would send Secrets to the server's webhooks.
"""

import base64
from typing import Any

from kubectl_secaudit.apiserver.defaults import set_template_defaults
from kubectl_secaudit.model.objects import Json, clone, dig
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL
from kubectl_secaudit.workloads.kinds import (
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
    kind_of,
)

_RBAC = "rbac.authorization.k8s.io"


def as_stored(obj: Json) -> Json:
    """Add the defaults that are known for the object's kind, in place, and return it."""
    kind = kind_of(obj)
    if kind.is_builtin:
        set_template_defaults(dig(obj, *kind.template_keys))
    if set_defaults := _WORKLOADS.get(kind) or _OTHER_KINDS.get((obj["apiVersion"], obj["kind"])):
        set_defaults(obj)
    return obj


def _fill(target: Any, **defaults: Any) -> None:
    """Set the missing fields, at any depth. A value of the wrong type is left as it is."""
    if not isinstance(target, dict):
        return
    for key, default in defaults.items():
        if target.get(key) in (None, ""):
            target[key] = clone(default)
        elif isinstance(default, dict):
            _fill(target[key], **default)


def _items(parent: Any, *keys: str) -> list[Json]:
    items = dig(parent, *keys)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _rolling(spec: Json, key: str, **rolling_update: Any) -> None:
    _fill(spec, **{key: {"type": "RollingUpdate"}})
    if dig(spec, key, "type") == "RollingUpdate":
        _fill(spec[key], rollingUpdate=rolling_update)


def _deployment(obj: Json) -> None:
    _fill(obj["spec"], replicas=1, revisionHistoryLimit=10, progressDeadlineSeconds=600)
    _rolling(obj["spec"], "strategy", maxSurge="25%", maxUnavailable="25%")


def _daemon_set(obj: Json) -> None:
    _fill(obj["spec"], revisionHistoryLimit=10)
    _rolling(obj["spec"], "updateStrategy", maxSurge=0, maxUnavailable=1)


def _stateful_set(obj: Json) -> None:
    spec = obj["spec"]
    _fill(spec, replicas=1, revisionHistoryLimit=10, podManagementPolicy="OrderedReady")
    _fill(
        spec, persistentVolumeClaimRetentionPolicy={"whenDeleted": "Retain", "whenScaled": "Retain"}
    )
    if not dig(spec, "updateStrategy", "type") or dig(spec, "updateStrategy", "rollingUpdate"):
        _rolling(spec, "updateStrategy", partition=0)
    for claim in _items(spec, "volumeClaimTemplates"):
        _claim(claim)


def _replicated(obj: Json) -> None:
    _fill(obj["spec"], replicas=1)


def _job(obj: Json) -> None:
    spec = obj["spec"]
    if spec.get("parallelism") is None:
        _fill(spec, completions=1)
    _fill(
        spec,
        parallelism=1,
        backoffLimit=6 if spec.get("backoffLimitPerIndex") is None else 2**31 - 1,
        completionMode="NonIndexed",
        manualSelector=False,
        podReplacementPolicy="Failed" if spec.get("podFailurePolicy") else "TerminatingOrFailed",
        suspend=False,
    )


def _cron_job(obj: Json) -> None:
    _fill(obj["spec"], concurrencyPolicy="Allow", suspend=False)
    _fill(obj["spec"], successfulJobsHistoryLimit=3, failedJobsHistoryLimit=1)


def _service(obj: Json) -> None:
    _fill(obj, spec={"type": "ClusterIP", "sessionAffinity": "None"})
    kind = dig(obj, "spec", "type")
    for port in _items(obj, "spec", "ports"):
        _fill(port, protocol="TCP", targetPort=port.get("port"))
    if kind != "ExternalName":
        _fill(obj["spec"], internalTrafficPolicy="Cluster")
    if kind in ("NodePort", "LoadBalancer") or dig(obj, "spec", "externalIPs"):
        _fill(obj["spec"], externalTrafficPolicy="Cluster")
    if kind == "LoadBalancer":
        _fill(obj["spec"], allocateLoadBalancerNodePorts=True)


def _secret(obj: Json) -> None:
    _fill(obj, type="Opaque")
    written, data = obj.pop("stringData", None), obj.get("data") or {}
    if written and isinstance(written, dict) and isinstance(data, dict):
        encoded = {k: base64.b64encode(str(v).encode()).decode() for k, v in written.items()}
        obj["data"] = data | encoded


def _claim(obj: Json) -> None:
    _fill(obj, spec={"volumeMode": "Filesystem"})


def _namespace(obj: Json) -> None:
    _fill(obj["metadata"], labels={NAMESPACE_NAME_LABEL: obj["metadata"].get("name")})


def _binding(obj: Json) -> None:
    _fill(obj.get("roleRef"), apiGroup=_RBAC)
    for subject in _items(obj, "subjects"):
        if subject.get("kind") in ("User", "Group"):
            _fill(subject, apiGroup=_RBAC)


def _network_policy(obj: Json) -> None:
    types = ["Ingress", "Egress"] if dig(obj, "spec", "egress") else ["Ingress"]
    _fill(obj, spec={"podSelector": {}, "policyTypes": types})
    for rule in _items(obj, "spec", "ingress") + _items(obj, "spec", "egress"):
        for port in _items(rule, "ports"):
            _fill(port, protocol="TCP")


_WORKLOADS = {
    CRON_JOB: _cron_job,
    DAEMON_SET: _daemon_set,
    DEPLOYMENT: _deployment,
    JOB: _job,
    REPLICA_SET: _replicated,
    REPLICATION_CONTROLLER: _replicated,
    STATEFUL_SET: _stateful_set,
}
_OTHER_KINDS = {
    ("networking.k8s.io/v1", "NetworkPolicy"): _network_policy,
    (f"{_RBAC}/v1", "ClusterRoleBinding"): _binding,
    (f"{_RBAC}/v1", "RoleBinding"): _binding,
    ("v1", "Namespace"): _namespace,
    ("v1", "PersistentVolumeClaim"): _claim,
    ("v1", "Secret"): _secret,
    ("v1", "Service"): _service,
}
