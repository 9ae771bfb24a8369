"""API resources and their URL paths. Every name that goes into a path is checked here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from kubectl_secaudit.kube.errors import ClusterError, WebhookCallError
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

ADMISSION_GROUP = "admissionregistration.k8s.io"

# The kinds that Kubernetes itself serves, so that the common cases need no discovery.
# A `*` marks a cluster-scoped kind, and short names follow a `=`.
_KINDS = {
    "v1": """
        Binding *ComponentStatus=cs ConfigMap=cm Endpoints=ep Event=ev LimitRange=limits
        *Namespace=ns *Node=no *PersistentVolume=pv PersistentVolumeClaim=pvc Pod=po PodTemplate
        ReplicationController=rc ResourceQuota=quota Secret Service=svc ServiceAccount=sa""",
    "apps/v1": "ControllerRevision DaemonSet=ds Deployment=deploy ReplicaSet=rs StatefulSet=sts",
    "batch/v1": "CronJob=cj Job",
    "admissionregistration.k8s.io/v1": """
        *MutatingAdmissionPolicy *MutatingAdmissionPolicyBinding *MutatingWebhookConfiguration
        *ValidatingAdmissionPolicy *ValidatingAdmissionPolicyBinding
        *ValidatingWebhookConfiguration""",
    "apiextensions.k8s.io/v1": "*CustomResourceDefinition=crd=crds",
    "apiregistration.k8s.io/v1": "*APIService",
    "authentication.k8s.io/v1": "*SelfSubjectReview *TokenReview",
    "authorization.k8s.io/v1": """
        LocalSubjectAccessReview *SelfSubjectAccessReview *SelfSubjectRulesReview
        *SubjectAccessReview""",
    "autoscaling/v2": "HorizontalPodAutoscaler=hpa",
    "certificates.k8s.io/v1": "*CertificateSigningRequest=csr",
    "certificates.k8s.io/v1beta1": "*ClusterTrustBundle",
    "coordination.k8s.io/v1": "Lease",
    "discovery.k8s.io/v1": "EndpointSlice",
    "events.k8s.io/v1": "Event",
    "flowcontrol.apiserver.k8s.io/v1": "*FlowSchema *PriorityLevelConfiguration",
    "networking.k8s.io/v1": """
        *IPAddress=ip Ingress=ing *IngressClass NetworkPolicy=netpol *ServiceCIDR""",
    "node.k8s.io/v1": "*RuntimeClass",
    "policy/v1": "PodDisruptionBudget=pdb",
    "rbac.authorization.k8s.io/v1": "*ClusterRole *ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io/v1": "*DeviceClass ResourceClaim ResourceClaimTemplate *ResourceSlice",
    "scheduling.k8s.io/v1": "*PriorityClass=pc",
    "storage.k8s.io/v1": """
        *CSIDriver *CSINode CSIStorageCapacity *StorageClass=sc *VolumeAttachment
        *VolumeAttributesClass=vac""",
}
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
# No segment is empty or starts with a dot.
_PLAIN_PATH = r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*/?"


@dataclass(frozen=True)
class Resource:
    group: str
    version: str
    plural: str
    kind: str
    namespaced: bool
    # Its singular and short names.
    aliases: tuple[str, ...] = field(default=(), compare=False)

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        """The URL path of one object or a collection. No namespace means all namespaces."""
        segments = []
        if self.namespaced and namespace is not None:
            segments += ["namespaces", namespace]
        segments += [self.plural] if name is None else [self.plural, name]
        return group_path(self.group, self.version) + _joined(segments)


def group_path(group: str, version: str) -> str:
    return _joined(("apis", group, version) if group else ("api", version))


def _joined(segments: Iterable[str]) -> str:
    return "".join("/" + _segment(name) for name in segments)


def _segment(name: str) -> str:
    # The server decodes a path before it routes it, so escaping these would not be enough.
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise ClusterError(
            f"{name!r} cannot name a Kubernetes object or namespace; correct the name.",
            ReasonCode.INVALID,
        )
    return quote(name, safe=":", errors="replace")


def _pluralised(kind: str) -> str:
    name = kind.lower()
    if name == "endpoints":
        return name
    if name.endswith(("s", "x", "ch", "sh")):
        return name + "es"
    if name.endswith("y") and name[-2:-1] not in "aeiou":
        return name[:-1] + "ies"
    return name + "s"


def _parsed(api_version: str, entry: str) -> Resource:
    group, _, version = api_version.rpartition("/")
    kind, *short_names = entry.lstrip("*").split("=")
    return Resource(group, version, _pluralised(kind), kind, entry[0] != "*", tuple(short_names))


BUILTINS = tuple(
    _parsed(api_version, entry) for api_version, kinds in _KINDS.items() for entry in kinds.split()
)
_BY_KIND = {resource.kind: resource for resource in reversed(BUILTINS)}
_BY_GROUP_AND_KIND = {(resource.group, resource.kind): resource for resource in BUILTINS}


def builtin(kind: str) -> Resource:
    return _BY_KIND[kind]


def guess(api_version: str, kind: str) -> Resource:
    """Guess a kind's resource without a request. An unknown kind is assumed to be namespaced."""
    group, _, version = api_version.rpartition("/")
    known = _BY_GROUP_AND_KIND.get((group, kind))
    if known is None:
        return Resource(group, version, _pluralised(kind), kind, namespaced=True)
    return known if known.version == version else replace(known, version=version)


def find_named(name: str, resources: Iterable[Resource]) -> Resource | None:
    """Find the resource that `NAME[.VERSION][.GROUP]` means to `kubectl get`."""
    word, _, qualifier = name.lower().partition(".")
    candidates = [
        resource
        for resource in resources
        if qualifier in ("", resource.group, f"{resource.version}.{resource.group}")
    ]
    by_name = (each for each in candidates if word in (each.plural, each.kind.lower()))
    by_alias = (each for each in candidates if word in each.aliases)
    return next(by_name, None) or next(by_alias, None)


def service_proxy_path(service: Json) -> str:
    """The API path that reaches a webhook's `clientConfig.service`.

    This is the only path that gets a POST without `dryRun`, and its parts come from the cluster.
    So each part must match a narrow pattern, and none is escaped or cleaned up.
    """
    namespace, name = service.get("namespace"), service.get("name")
    port, path = service.get("port", 443), service.get("path") or "/"
    is_safe = (
        _matches(_DNS_LABEL, namespace)
        and _matches(_DNS_LABEL, name)
        and _matches(_PLAIN_PATH, path)
        and type(port) is int
        and 0 < port < 65536
    )
    if not is_safe:
        raise WebhookCallError(
            "The webhook was not called, as its Service's name, port or path is not a plain one; "
            "use --audit-log instead.",
            ReasonCode.INVALID,
        )
    return f"/api/v1/namespaces/{namespace}/services/https:{name}:{port}/proxy{path}"


def _matches(pattern: str, value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(pattern, value) is not None
