"""The details of what `selinux` finds: conflicts on shared volumes, and their fixes."""

from dataclasses import dataclass
from typing import Literal

from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Severity, Subject

ConflictType = Literal["mount", "relabel", "within-pod"]


@dataclass(frozen=True, slots=True)
class SharedVolume:
    """A volume's backing storage, and the claims through which the conflicting pods mount it."""

    id: str
    claims: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PodGroup:
    """Pods that mount a volume with the same label and policy. A pod is `namespace/name`."""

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
    """A change to make by hand, because a patch would be rejected or undone."""

    target: Subject
    instruction: str


@dataclass(frozen=True, slots=True)
class Fix:
    """The edits that remove a finding."""

    summary: str
    patches: tuple[Patch, ...] = ()
    edits: tuple[Edit, ...] = ()
    # What it costs and what must happen first, as sentences.
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Conflict:
    """Groups of pods whose SELinux labels on one volume are incompatible."""

    type: ConflictType
    severity: Severity
    confidence: Literal["certain", "possible"]
    when: Literal["now", "after-upgrade"]
    # It takes effect only if pods that are now apart are placed on one node.
    needs_same_node: bool
    volume: SharedVolume
    groups: tuple[PodGroup, ...]
    # The indexes of the groups that conflict with each other.
    pairs: tuple[tuple[int, int], ...]
    message: str
    fix: Fix | None = None
    # Why `fix` is None.
    no_fix_reason: str | None = None

    @property
    def full_message(self) -> str:
        """The message, followed by the reason why there is no fix, if there is none."""
        if self.no_fix_reason:
            return f"{self.message} No safe fix: {self.no_fix_reason}"
        return self.message


@dataclass(frozen=True, slots=True)
class SELinuxDetail:
    """What `selinux` reports about the cluster beside its conflicts."""

    selinux_mount: Literal["on", "off"]
    node_selinux: Literal["on", "off", "assumed"]
    volumes_checked: int = 0
    # The targets that are not listed, since they have no volume to check.
    without_volumes: int = 0
