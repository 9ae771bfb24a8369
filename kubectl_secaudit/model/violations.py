"""The results of `audit`."""

from dataclasses import dataclass, field
from typing import Literal

from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Coverage, Outcome, Source, Subject

EnforcementLevel = Literal["mandatory", "advisory"]


@dataclass(frozen=True, slots=True)
class Violation:
    pack: str
    policy: str
    enforcement_level: EnforcementLevel
    path: str | None
    message: str
    introduced_by: Source | None = None
    # The PolicyGroups that demand this policy. No local exception can lift it then.
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class AuditedObject:
    subject: Subject
    outcome: Outcome
    violations: tuple[Violation, ...] = ()
    # The PolicyGroups that govern it. No local exception can excuse leaving it unchecked then.
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PolicyInfo:
    """One policy as `--list-policies`, SARIF's rule help and the docs describe it."""

    pack: str
    name: str
    description: str
    enforcement_level: Literal["mandatory", "advisory", "disabled"]
    # A JSON Schema, where the policy takes parameters.
    parameters: Json | None = None


@dataclass(frozen=True, slots=True)
class AuditReport:
    workloads: tuple[AuditedObject, ...]
    objects: tuple[AuditedObject, ...] = ()
    policies: tuple[PolicyInfo, ...] = ()
    coverage: Coverage = field(default_factory=Coverage)
