"""The results of `diff` and `probe`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Coverage, Outcome, Severity, Source, Subject

Op = Literal["removed", "changed", "added", "moved"]


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between the pod as written and as admitted.

    For `moved`, `before` and `after` are the item's positions in its list.
    """

    path: str
    op: Op
    before: Any
    after: Any
    severity: Severity
    message: str
    source: Source
    # Who had put the value there, when it was another webhook and not the author.
    added_by: Source | None = None
    # With --running: the pods that have this change.
    pods: tuple[str, ...] = ()
    # For a denied pod: the server's complaint is known to be about this change.
    caused_refusal: bool = False


@dataclass(frozen=True, slots=True)
class Advice:
    """What to do about one proven source, said once however many workloads it hits."""

    source: Source
    # What its losses have in common, such as fitting a build older than some k8s.io/api.
    diagnosis: str | None
    fix: str
    # The k8s.io/api version that a build of it would predate, such as "v0.30".
    fits_build_before: str | None = None
    fields_at_risk: tuple[str, ...] = ()
    # An objectSelector or namespaceSelector entry that would keep these pods away from it.
    exclusion: Json | None = None


@dataclass(frozen=True, slots=True)
class WorkloadDiff:
    subject: Subject
    outcome: Outcome
    changes: tuple[Change, ...] = ()
    # For a denied pod: whether the template would pass unchanged. None where that is not known.
    template_passes: bool | None = None
    admitted_pod: Json | None = None


@dataclass(frozen=True, slots=True)
class DiffReport:
    workloads: tuple[WorkloadDiff, ...]
    advice: tuple[Advice, ...] = ()
    coverage: Coverage = field(default_factory=Coverage)


@dataclass(frozen=True, slots=True)
class Untested:
    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class NamespaceProbe:
    name: str
    outcome: Outcome
    lost: tuple[Change, ...] = ()
    untested: tuple[Untested, ...] = ()
    # How many fields came back as they were sent.
    kept: int = 0
    # Pod webhooks whose selectors the probe pods did not meet.
    unmet_webhooks: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ProbeReport:
    namespaces: tuple[NamespaceProbe, ...]
    advice: tuple[Advice, ...] = ()
    coverage: Coverage = field(default_factory=Coverage)
