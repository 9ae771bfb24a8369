"""Built results that between them fill every field of every report."""

from dataclasses import dataclass

from kubectl_secaudit.model.changes import (
    Advice,
    Change,
    DiffReport,
    NamespaceProbe,
    ProbeReport,
    Untested,
    WorkloadDiff,
)
from kubectl_secaudit.model.conflicts import (
    Conflict,
    Edit,
    Fix,
    Patch,
    PodGroup,
    SELinuxReport,
    SharedVolume,
    VolumeUser,
)
from kubectl_secaudit.model.results import Coverage, Gap, Outcome, Source, StandIn, Subject
from kubectl_secaudit.model.violations import AuditedObject, AuditReport, PolicyInfo, Violation


@dataclass(frozen=True)
class FileOrigin:
    """An object at `start`, whose every field is ten lines further down."""

    file: str = "deploy/app.yaml"
    start: int = 1

    def line(self, path=None):
        return self.start + (10 if path else 0)


def deployment(name, namespace="shop", origin=None):
    return Subject(namespace, "Deployment", name, "apps/v1", origin)


ADMITTED = Outcome("admitted")
DENIED = Outcome("denied", "The probe must specify a handler type.", "invalid")
UNCHECKED = Outcome("unchecked", "The quota `pods` is full.", "quota-full")
STOOD_IN = Outcome("admitted", stand_ins=(StandIn("ServiceAccount", "worker", "default"),))

SGX = Source("webhook", "sgx.example.com", "replay")
UNPROVEN = Source(
    "webhook",
    candidates=("mesh.example.com", "vault.example.com"),
    reasons=("mesh.example.com is called by URL; pass --replay=all to ask it.",),
)
APPARMOR = Change(
    "spec.securityContext.appArmorProfile",
    "removed",
    {"type": "Unconfined"},
    None,
    "high",
    "The runtime's default AppArmor profile applies instead of Unconfined.",
    SGX,
)
GRPC = Change(
    "spec.containers[app].livenessProbe.grpc",
    "removed",
    {"port": 9000},
    None,
    "medium",
    "The probe has no handler.",
    UNPROVEN,
)
INJECTED = Change(
    "spec.containers[app].env[AGENT_HOST]",
    "added",
    None,
    {"name": "AGENT_HOST", "value": "10.0.0.1"},
    "low",
    "A variable is added.",
    Source("webhook", "agent.example.com", "elimination"),
)
ADVICE = Advice(
    SGX,
    "All that it loses is new in k8s.io/api v0.30, which fits a build older than that.",
    "upgrade that webhook, or exclude this namespace from it.",
    "v0.30",
    ("spec.resources", "spec.securityContext.seLinuxChangePolicy"),
    {
        "objectSelector": {
            "matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["x"]}]
        }
    },
)

DIFF = DiffReport(
    (
        WorkloadDiff(
            Subject("kube-system", "DaemonSet", "cilium", "apps/v1"), ADMITTED, (APPARMOR,)
        ),
        WorkloadDiff(deployment("api", origin=FileOrigin()), DENIED, (GRPC,), template_passes=True),
        WorkloadDiff(deployment("cart"), ADMITTED, (INJECTED,)),
        WorkloadDiff(
            deployment("clean"), Outcome("admitted", notes=("A webhook reads userInfo.",))
        ),
        WorkloadDiff(deployment("mail"), UNCHECKED),
        WorkloadDiff(deployment("web"), ADMITTED, (INJECTED,)),
        WorkloadDiff(deployment("worker"), STOOD_IN),
    ),
    (ADVICE,),
    Coverage(
        ("Objects with no namespace were taken to be in shop.",),
        (Gap("You may not list CronJobs in shop.", "forbidden", "shop"),),
        (Subject("shop", "HelmRelease", "redis", "helm.toolkit.fluxcd.io/v2"),),
    ),
)

_UNTESTED = (
    Untested(
        "spec.containers[probe].lifecycle.stopSignal", "The gate ContainerStopSignals is off."
    ),
    Untested("spec.hostNetwork", "Pod Security forbids it."),
    Untested("spec.hostPID", "Pod Security forbids it."),
)
PROBE = ProbeReport(
    (
        NamespaceProbe("blog", ADMITTED, (), _UNTESTED, 90),
        NamespaceProbe("full", UNCHECKED),
        NamespaceProbe("shop", ADMITTED, (APPARMOR,), (), 92, ("mesh.example.com",)),
        NamespaceProbe("wiki", ADMITTED, (), _UNTESTED, 90),
    ),
    (ADVICE,),
)

WEB, BACKUP = (
    deployment("web", origin=FileOrigin()),
    Subject("shop", "CronJob", "backup", "batch/v1"),
)
_RECURSIVE = {
    "spec": {"template": {"spec": {"securityContext": {"seLinuxChangePolicy": "Recursive"}}}}
}
CONFLICT = Conflict(
    "mount",
    "high",
    "certain",
    "after-upgrade",
    True,
    SharedVolume("csi:ebs.csi.aws.com:vol-1", ("shop/data",)),
    (
        PodGroup(":::s0:c1,c0", "MountOption", ("shop/web-1",), (WEB,)),
        PodGroup("", "Recursive", (), (BACKUP,)),
    ),
    ((0, 1),),
    "The second pod on a node will not start.",
    Fix(
        "Opt web out of mounting with a context.",
        (Patch(WEB, "strategic", _RECURSIVE),),
        (Edit(BACKUP, "Set the level in its chart."),),
        ("The volume is relabelled at each start.",),
    ),
)
SELINUX = SELinuxReport(
    "off", "assumed", (CONFLICT,), (VolumeUser(BACKUP, ADMITTED), VolumeUser(WEB, ADMITTED)), 1
)

PRIVILEGED = Violation(
    "baseline",
    "privileged",
    "mandatory",
    "spec.containers[agent].securityContext.privileged",
    'container "agent" must not be privileged',
    Source("webhook", "agent.example.com", "replay"),
)
UNLABELLED = Violation("house", "team-label", "advisory", None, "It needs a team label.")
AUDIT = AuditReport(
    (AuditedObject(deployment("clean"), ADMITTED), AuditedObject(WEB, ADMITTED, (PRIVILEGED,))),
    (AuditedObject(Subject("", "ClusterRole", "reader"), ADMITTED, (UNLABELLED,)),),
    (PolicyInfo("baseline", "privileged", "Containers must not be privileged.", "mandatory"),),
)

REPORTS = {"diff": DIFF, "probe": PROBE, "selinux": SELINUX, "audit": AUDIT}
