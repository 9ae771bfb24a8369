"""The names of the built-in findings.

`diff` and `selinux` share them with the packs of `audit`, so one exception serves every command.
"""

from typing import NamedTuple

from kubectl_secaudit.model.conflicts import Conflict
from kubectl_secaudit.model.results import Severity


class Rule(NamedTuple):
    pack: str
    name: str
    description: str

    @property
    def id(self) -> str:
        return f"{self.pack}/{self.name}"


CHANGE_RULES: dict[Severity, Rule] = {
    "high": Rule(
        "admission",
        "security-setting-changed",
        "Admission must not remove or change a security setting that the author wrote, "
        "nor give the author's containers or pod more privilege.",
    ),
    "medium": Rule(
        "admission",
        "field-lost",
        "Admission must not remove or defeat anything else that the author wrote, "
        "and the server must know every field.",
    ),
    "low": Rule(
        "admission",
        "field-added-or-replaced",
        "Admission should not add to the pod, or replace another of its values.",
    ),
    "info": Rule(
        "admission",
        "builtin-change",
        "A controller, a default or a built-in admission plugin changed the pod, as expected.",
    ),
}

CONFLICT_RULES = {
    name: Rule("selinux", name, description)
    for name, description in {
        "mount": "Pods that share a volume must agree on the SELinux label that it is mounted "
        "with, or the second will not start.",
        "relabel": "A pod must not relabel a shared volume away from the other pods that use it.",
        "within-pod": "The containers of one pod must agree on the SELinux label of a volume "
        "they share.",
        "low-severity": "Pods should have no SELinux conflict that `selinux` rates low.",
    }.items()
}

DENIED = Rule("secaudit", "denied", "The API server must accept the workload's pods.")
UNCHECKED = Rule(
    "secaudit", "unchecked", "Everything must be checked: what was not has not passed."
)

RULES = (*CHANGE_RULES.values(), *CONFLICT_RULES.values(), DENIED, UNCHECKED)


def conflict_rule(conflict: Conflict) -> Rule:
    """A policy has one level, so the mild conflicts of every type have a rule of their own."""
    is_mild = conflict.severity in ("low", "info")
    return CONFLICT_RULES["low-severity" if is_mild else conflict.type]
