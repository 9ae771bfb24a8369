"""What every report is made of. Results are frozen, in a stable order, and already masked."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.reason_codes import ReasonCode

Severity = Literal["high", "medium", "low", "info"]
Status = Literal["admitted", "denied", "unchecked", "offline"]
SourceType = Literal[
    "webhook", "admission-policy", "feature-gate", "unknown-field", "builtin", "unknown"
]
Evidence = Literal["replay", "audit-log", "elimination", "server", "none"]

SEVERITY_RANK: dict[Severity, int] = {"info": 0, "low": 1, "medium": 2, "high": 3}


class Origin(Protocol):
    """Where in the input files an object was written."""

    @property
    def file(self) -> str: ...

    def line(self, path: Path | None = None) -> int:
        """The line of a finding's path, or of its nearest parent; with none, the object's."""


@dataclass(frozen=True, order=True, slots=True)
class Subject:
    """The object that a result is about. `namespace` is empty if it is cluster-scoped."""

    namespace: str
    kind: str
    name: str
    api_version: str = ""
    origin: Origin | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ", 1)


@dataclass(frozen=True, slots=True)
class Source:
    """Who made a change. `name` is set only on proof; otherwise `candidates` holds them all."""

    type: SourceType
    name: str | None = None
    evidence: Evidence = "none"
    candidates: tuple[str, ...] = ()
    # Why no name could be proven, as sentences.
    reasons: tuple[str, ...] = ()
    # A proven webhook's configuration, or a policy's binding. Webhooks' names are not unique.
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class StandIn:
    """Something that does not exist yet, and what the dry-run used in its place."""

    kind: Literal["Namespace", "ServiceAccount", "PriorityClass", "RuntimeClass"]
    name: str
    replacement: str | None


@dataclass(frozen=True, slots=True)
class Outcome:
    """How far a pod got. `reason` and `reason_code` are set when it is denied or unchecked."""

    status: Status
    reason: str | None = None
    reason_code: ReasonCode | None = None
    stand_ins: tuple[StandIn, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Gap:
    """Something beyond one workload that could not be checked, such as a list. It is exit 2."""

    reason: str
    reason_code: ReasonCode
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class Coverage:
    """What a run as a whole assumed, left out or failed to see."""

    notes: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    # Inputs that may make pods but hold no template, such as a HelmRelease.
    without_template: tuple[Subject, ...] = ()

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            tuple(dict.fromkeys(self.notes + other.notes)),
            tuple(dict.fromkeys(self.gaps + other.gaps)),
            tuple(dict.fromkeys(self.without_template + other.without_template)),
        )
