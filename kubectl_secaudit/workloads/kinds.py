"""Which kinds of object hold a pod template, and which may make pods without holding one."""

from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.workloads.workload import template_keys

# The built-in workloads, with the one apiVersion that servers still have.
WORKLOAD_VERSIONS = {
    "CronJob": "batch/v1",
    "DaemonSet": "apps/v1",
    "Deployment": "apps/v1",
    "Job": "batch/v1",
    "Pod": "v1",
    "ReplicaSet": "apps/v1",
    "ReplicationController": "v1",
    "StatefulSet": "apps/v1",
}

# A Knative revision template looks like a pod's, but has fields and defaults of its own.
_LOOKALIKE_GROUPS = ("serving.knative.dev",)

# Custom resources that only configure something. A group covers its subgroups.
_PODLESS_GROUPS = (
    "bitnami.com",
    "cert-manager.io",
    "cilium.io",
    "cloud.google.com",
    "crd.projectcalico.org",
    "elbv2.k8s.aws",
    "external-secrets.io",
    "gatekeeper.sh",
    "k8s.cni.cncf.io",
    "kyverno.io",
    "linkerd.io",
    "metallb.io",
    "networking.gke.io",
    "networking.istio.io",
    "notification.toolkit.fluxcd.io",
    "projectcontour.io",
    "route.openshift.io",
    "secaudit.dev",
    "secrets-store.csi.x-k8s.io",
    "security.istio.io",
    "security.openshift.io",
    "source.toolkit.fluxcd.io",
    "telemetry.istio.io",
    "traefik.containo.us",
    "traefik.io",
    # Kubernetes' own groups, and those that the project reviews.
    "k8s.io",
)
_PODLESS_KINDS = {
    "argoproj.io": ("AppProject",),
    "keda.sh": ("ScaledObject", "TriggerAuthentication", "ClusterTriggerAuthentication"),
    "monitoring.coreos.com": (
        "AlertmanagerConfig",
        "PodMonitor",
        "Probe",
        "PrometheusRule",
        "ScrapeConfig",
        "ServiceMonitor",
    ),
}


def group_of(obj: Json) -> str:
    """The API group of an object or of an ownerReference."""
    api_version: str = obj.get("apiVersion", "")
    return api_version.rpartition("/")[0]


def builtin_kind(obj: Json) -> str | None:
    """The kind, if it is a built-in workload. Other projects have a Job or StatefulSet too."""
    kind: str = obj.get("kind", "")
    return kind if WORKLOAD_VERSIONS.get(kind, False) == obj.get("apiVersion") else None


def is_custom(obj: Json) -> bool:
    """A custom resource's group must have a dot. Those of the built-in workloads have none."""
    return "." in group_of(obj)


def is_rollout(obj: Json) -> bool:
    return obj["kind"] == "Rollout" and group_of(obj) == "argoproj.io"


def is_workload(obj: Json) -> bool:
    """Whether the object holds a pod template. Its types need not have been checked."""
    if not is_custom(obj):
        return builtin_kind(obj) is not None
    containers = dig(obj, *template_keys(obj["kind"]), "spec", "containers")
    if not containers or group_of(obj) in _LOOKALIKE_GROUPS:
        return is_rollout(obj) and containers is not None
    # Without images, it is a patch that an operator lays over a template of its own.
    return is_rollout(obj) or (
        isinstance(containers, list)
        and all(dig(container, "name") and dig(container, "image") for container in containers)
    )


def may_make_pods(obj: Json) -> bool:
    """For an object that holds no template: whether some operator might run pods for it."""
    group = group_of(obj)
    return (
        is_custom(obj)
        and obj["kind"] not in _PODLESS_KINDS.get(group, ())
        and not any(f".{group}".endswith(f".{podless}") for podless in _PODLESS_GROUPS)
    )
