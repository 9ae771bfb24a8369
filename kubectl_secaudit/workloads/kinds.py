"""The registry of workload kinds, and which other objects may create pods.

Ask a `WorkloadKind` for a fact, or compare it with a constant (`kind is JOB`). Never compare kind
names: other projects have a Job or a StatefulSet too.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

from kubectl_secaudit.model.objects import Json, dig

_USUAL_TEMPLATE_KEYS = ("spec", "template")


@dataclass(frozen=True, slots=True)
class WorkloadKind:
    """What is known about one kind of workload. The defaults describe an unknown custom kind."""

    api_version: str
    # The `kind` field of its objects.
    name: str
    # Where an object holds its pod template. Empty for a Pod, which is its own template.
    template_keys: tuple[str, ...] = _USUAL_TEMPLATE_KEYS
    # The ServiceAccount in kube-system that creates what it owns, if it is known.
    controller: str | None = None
    # The kind that it creates, and that in turn creates the pods.
    intermediate: "WorkloadKind | None" = None
    # The label that tells the pods of one of its ReplicaSets from those of the next.
    hash_label: str | None = None
    # Whether the template of an existing object can be changed.
    has_mutable_template: bool = True
    # Whether its controller replaces the running pods when the template changes.
    replaces_pods: bool = True
    # Whether `spec.strategy` says how the pods are replaced, as it does in a Deployment.
    has_deployment_strategy: bool = False
    # Whether an owner keeps one object of this kind for each past revision.
    is_revision: bool = False
    # Whether its past templates are kept in ControllerRevisions.
    has_controller_revisions: bool = False
    has_one_pod_per_node: bool = False
    # Whether its pods are named NAME-0, NAME-1 and so on.
    has_ordinals: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def is_builtin(self) -> bool:
        return _BUILTIN_BY_NAME.get(self.name) is self

    @property
    def has_server_defaults(self) -> bool:
        """Whether the server defaults and validates the template when it stores the object."""
        return self.is_builtin and self is not POD

    @property
    def controller_account(self) -> str | None:
        """The user that creates the pods. None for a Pod and for an unknown controller."""
        if self.intermediate:
            return self.intermediate.controller_account
        return self.own_controller_account

    @property
    def own_controller_account(self) -> str | None:
        """The user that creates what it owns directly: its pods, or its ReplicaSets or Jobs."""
        return f"system:serviceaccount:kube-system:{self.controller}" if self.controller else None


POD = WorkloadKind("v1", "Pod", template_keys=(), has_mutable_template=False, replaces_pods=False)
REPLICA_SET = WorkloadKind(
    "apps/v1",
    "ReplicaSet",
    controller="replicaset-controller",
    replaces_pods=False,
    is_revision=True,
)
REPLICATION_CONTROLLER = WorkloadKind(
    "v1",
    "ReplicationController",
    controller="replication-controller",
    replaces_pods=False,
    is_revision=True,
)
DEPLOYMENT = WorkloadKind(
    "apps/v1",
    "Deployment",
    controller="deployment-controller",
    intermediate=REPLICA_SET,
    hash_label="pod-template-hash",
    has_deployment_strategy=True,
)
STATEFUL_SET = WorkloadKind(
    "apps/v1",
    "StatefulSet",
    controller="statefulset-controller",
    has_controller_revisions=True,
    has_ordinals=True,
)
DAEMON_SET = WorkloadKind(
    "apps/v1",
    "DaemonSet",
    controller="daemon-set-controller",
    has_controller_revisions=True,
    has_one_pod_per_node=True,
)
JOB = WorkloadKind(
    "batch/v1", "Job", controller="job-controller", has_mutable_template=False, replaces_pods=False
)
CRON_JOB = WorkloadKind(
    "batch/v1",
    "CronJob",
    template_keys=("spec", "jobTemplate", "spec", "template"),
    controller="cronjob-controller",
    intermediate=JOB,
    replaces_pods=False,
)
ARGO_ROLLOUT = WorkloadKind(
    "argoproj.io/v1alpha1",
    "Rollout",
    intermediate=REPLICA_SET,
    hash_label="rollouts-pod-template-hash",
    has_deployment_strategy=True,
)

# Each has the one apiVersion that supported servers still serve.
BUILTIN_KINDS = (
    CRON_JOB,
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
    POD,
    REPLICA_SET,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
)
# The custom kinds that have an entry of their own. An entry covers every version of its kind.
CUSTOM_KINDS = (ARGO_ROLLOUT,)

_BUILTIN_BY_NAME = {kind.name: kind for kind in BUILTIN_KINDS}
_CUSTOM_BY_GROUP_AND_NAME = {(kind.group, kind.name): kind for kind in CUSTOM_KINDS}
# The kinds in operators.py that differ from the defaults.
_NESTED_BY_GROUP_AND_NAME = {
    (kind.group, kind.name): kind
    for kind in (
        WorkloadKind(
            "jobset.x-k8s.io/v1alpha2", "JobSet", has_mutable_template=False, replaces_pods=False
        ),
        WorkloadKind("keda.sh/v1alpha1", "ScaledJob", replaces_pods=False),
        WorkloadKind("ray.io/v1", "RayCluster", replaces_pods=False),
        WorkloadKind("ray.io/v1", "RayJob", replaces_pods=False),
    )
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


def kind_of(obj: Json) -> WorkloadKind:
    """The registry's entry for an object or an ownerReference, or else a generic entry.

    Every object gets an entry. `is_workload` says whether it really holds a template.
    """
    return kind_named(obj.get("apiVersion", ""), obj.get("kind", ""))


@lru_cache(maxsize=1024)
def kind_named(api_version: str, name: str) -> WorkloadKind:
    """Like `kind_of`, for an apiVersion and a kind."""
    builtin = _BUILTIN_BY_NAME.get(name)
    if builtin and builtin.api_version == api_version:
        return builtin
    if custom := _CUSTOM_BY_GROUP_AND_NAME.get((api_version.rpartition("/")[0], name)):
        return custom
    # Another project's CronJob is taken to hold its template where the built-in one does.
    keys = builtin.template_keys if builtin else _USUAL_TEMPLATE_KEYS
    return WorkloadKind(api_version, name, keys, has_deployment_strategy=True)


@lru_cache(maxsize=1024)
def nested_kind(api_version: str, name: str, keys: tuple[str, ...]) -> WorkloadKind:
    """The entry for a template that a custom resource holds somewhere other than usual."""
    group = api_version.rpartition("/")[0]
    kind = _NESTED_BY_GROUP_AND_NAME.get((group, name), WorkloadKind(api_version, name))
    return replace(kind, api_version=api_version, template_keys=keys)


def builtin_named(name: str) -> WorkloadKind | None:
    """The built-in workload kind of this name, whatever apiVersion an object claims for it."""
    return _BUILTIN_BY_NAME.get(name)


def group_of(obj: Json) -> str:
    """The API group of an object or of an ownerReference."""
    api_version: str = obj.get("apiVersion", "")
    return api_version.rpartition("/")[0]


def is_custom(obj: Json) -> bool:
    """Whether the object's group has a dot, as a custom resource's must."""
    return "." in group_of(obj)


def is_workload(obj: Json) -> bool:
    """Whether it holds a template at the usual place. Its types need not have been checked."""
    kind = kind_of(obj)
    if not is_custom(obj):
        return kind.is_builtin
    containers = dig(obj, *kind.template_keys, "spec", "containers")
    if kind in CUSTOM_KINDS:
        return containers is not None
    if not containers or not isinstance(containers, list) or kind.group in _LOOKALIKE_GROUPS:
        return False
    # Without images, it is a patch that an operator lays over a template of its own.
    return all(dig(container, "name") and dig(container, "image") for container in containers)


def may_make_pods(obj: Json) -> bool:
    """For an object that holds no template: whether some operator might run pods for it."""
    group = group_of(obj)
    return (
        is_custom(obj)
        and obj["kind"] not in _PODLESS_KINDS.get(group, ())
        and not is_in_groups(group, _PODLESS_GROUPS)
    )


def is_in_groups(group: str, groups: tuple[str, ...]) -> bool:
    """Whether an API group is one of these, or a subgroup of one."""
    return any(f".{group}".endswith(f".{each}") for each in groups)
