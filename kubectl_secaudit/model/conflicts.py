"""The results of `selinux`."""

from dataclasses import dataclass, field
from typing import Literal

from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Coverage, Outcome, Severity, Subject

ConflictType = Literal["mount", "relabel", "within-pod"]


@dataclass(frozen=True, slots=True)
class SharedVolume:
    id: str
    claims: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PodGroup:
    """Pods that treat a volume alike. A pod is `namespace/name`."""

    label: str
    change_policy: str
    pods: tuple[str, ...] = ()
    workloads: tuple[Subject, ...] = ()
    # Those of `pods` that have no workload above them.
    bare_pods: tuple[Subject, ...] = ()


@dataclass(frozen=True, slots=True)
class Patch:
    """A patch for `kubectl patch`. The plugin never applies one."""

    target: Subject
    type: Literal["strategic", "merge", "json"]
    patch: Json | list[Json]


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to make by hand, where a patch would be refused or undone."""

    target: Subject
    instruction: str


@dataclass(frozen=True, slots=True)
class Fix:
    summary: str
    patches: tuple[Patch, ...] = ()
    edits: tuple[Edit, ...] = ()
    # What it costs and what must happen first, as sentences.
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Conflict:
    type: ConflictType
    severity: Severity
    confidence: Literal["certain", "possible"]
    when: Literal["now", "after-upgrade"]
    needs_same_node: bool
    volume: SharedVolume
    groups: tuple[PodGroup, ...]
    pairs: tuple[tuple[int, int], ...]
    message: str
    fix: Fix | None = None
    # Why `fix` is None.
    no_fix_reason: str | None = None

    @property
    def full_message(self) -> str:
        """For formats in which a missing fix would otherwise go unexplained."""
        if self.no_fix_reason:
            return f"{self.message} No safe fix: {self.no_fix_reason}"
        return self.message


@dataclass(frozen=True, slots=True)
class VolumeUser:
    """A workload that mounts a volume that can be shared, and how far its pod got."""

    subject: Subject
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class SELinuxReport:
    selinux_mount: Literal["on", "off"]
    node_selinux: Literal["on", "off", "assumed"]
    conflicts: tuple[Conflict, ...] = ()
    workloads: tuple[VolumeUser, ...] = ()
    volumes_checked: int = 0
    coverage: Coverage = field(default_factory=Coverage)
    # The flags that chose this cluster, so that a pasted patch reaches the same one.
    kubectl_flags: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class SELinuxDetail:
    """What `selinux` reports about the cluster beside its conflicts."""

    selinux_mount: Literal["on", "off"]
    node_selinux: Literal["on", "off", "assumed"]
    volumes_checked: int = 0
