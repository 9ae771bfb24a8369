"""The built-in checks. Their ids are the policy ids of reports and of exceptions files.

`diff` and `selinux` share them with the packs of `audit`, so one exception serves every command.
"""

from typing import NamedTuple

from kubectl_secaudit.model.conflicts import Conflict
from kubectl_secaudit.model.results import Severity


class Check(NamedTuple):
    pack: str
    name: str
    description: str
    # What to do about any finding of this check.
    next_step: str

    @property
    def id(self) -> str:
        return f"{self.pack}/{self.name}"


_AFTER_A_CHANGE = "Upgrade or reconfigure the source of the change, or keep the workload from it."
_AFTER_A_CONFLICT = (
    "Give the pods one SELinux level; `kubectl secaudit selinux` prints the patches."
)
_AFTER_A_VIOLATION = "Change the field in the template, or else the source that introduces it."

CHANGE_CHECKS: dict[Severity, Check] = {
    "high": Check(
        "admission",
        "security-setting-changed",
        "Admission must not remove or change a security setting that the author wrote, "
        "nor give the author's containers or pod more privilege.",
        _AFTER_A_CHANGE,
    ),
    "medium": Check(
        "admission",
        "field-lost",
        "Admission must not remove or defeat anything else that the author wrote, "
        "and the server must know every field.",
        _AFTER_A_CHANGE,
    ),
    "low": Check(
        "admission",
        "field-added-or-replaced",
        "Admission should not add to the pod, or replace another of its values.",
        _AFTER_A_CHANGE,
    ),
    "info": Check(
        "admission",
        "builtin-change",
        "A controller, a default or a built-in admission plugin changed the pod, as expected.",
        _AFTER_A_CHANGE,
    ),
}


CONFLICT_CHECKS = {
    name: Check("selinux", name, description, _AFTER_A_CONFLICT)
    for name, description in {
        "mount": "Pods that share a volume must agree on the SELinux label that it is mounted "
        "with, or the second will not start.",
        "relabel": "A pod must not relabel a shared volume away from the other pods that use it.",
        "within-pod": "The containers of one pod must agree on the SELinux label of a volume "
        "they share.",
        "low-severity": "Pods should have no SELinux conflict that `selinux` rates low.",
    }.items()
}


DENIED = Check(
    "secaudit",
    "denied",
    "The API server must accept the workload's pods.",
    "Remove the cause that the server gives; until then no new pod can start.",
)
UNCHECKED = Check(
    "secaudit",
    "unchecked",
    "Everything must be checked. What was not checked has not passed.",
    "Remove the cause that the message gives, and run the check again.",
)
APPROXIMATE = Check(
    "secaudit",
    "approximate",
    "With --strict, no result may rest on an assumption, and nothing that may make pods may be "
    "left out.",
    "Remove the cause that the message gives, or run without --strict.",
)


def conflict_check(conflict: Conflict) -> Check:
    """A conflict's check. A policy has one level, so all mild conflicts share one check."""
    is_mild = conflict.severity in ("low", "info")
    return CONFLICT_CHECKS["low-severity" if is_mild else conflict.type]


def policy_check(pack: str, name: str, description: str) -> Check:
    """The check for one policy of a pack that `audit` runs."""
    description = description or f"The policy {pack}/{name} must hold."
    return Check(pack, name, description, _AFTER_A_VIOLATION)
