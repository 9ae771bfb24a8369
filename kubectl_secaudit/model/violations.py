"""What the report of `audit` says beside the fields that every finding has."""

from dataclasses import dataclass
from typing import Literal

from kubectl_secaudit.model.objects import Json

EnforcementLevel = Literal["mandatory", "advisory"]


@dataclass(frozen=True, slots=True)
class ViolationDetail:
    enforcement_level: EnforcementLevel


@dataclass(frozen=True, slots=True)
class PolicyInfo:
    """One policy as `--list-policies`, SARIF's rule help and the docs describe it."""

    pack: str
    name: str
    description: str
    enforcement_level: Literal["mandatory", "advisory", "disabled"]
    # A JSON Schema, where the policy takes parameters.
    parameters: Json | None = None
