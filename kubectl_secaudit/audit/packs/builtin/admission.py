"""The `admission` pack: the findings of `diff`, with one policy for each severity."""

from collections.abc import Iterator, Sequence

from kubectl_secaudit.audit.audited import AuditedObject
from kubectl_secaudit.audit.config import Level, Policy, Settings
from kubectl_secaudit.audit.pack import (
    Context,
    Pack,
    PackResult,
    Unchecked,
    Violation,
    reported_level,
)
from kubectl_secaudit.model.checks import CHANGE_CHECKS
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Severity

_LEVELS: dict[Severity, Level] = {"high": "mandatory", "medium": "mandatory", "low": "advisory"}
_NEEDS_REPLAY = (
    "A PolicyGroup forbids lost fields, and only a replay shows one that a webhook adds and "
    "another removes. Leave out --replay off."
)


class AdmissionPack(Pack):
    name = "admission"
    policies = tuple(
        Policy(CHANGE_CHECKS[severity].name, CHANGE_CHECKS[severity].description, level)
        for severity, level in _LEVELS.items()
    )

    def __init__(self, *, for_group: bool) -> None:
        self._for_group = for_group

    def judge(
        self, audited_objects: Sequence[AuditedObject], settings: Settings, context: Context
    ) -> Iterator[PackResult]:
        mandatory = {name for name in settings if reported_level(settings[name]) == "mandatory"}
        needs_replay = (
            self._for_group
            and context.options.admission.replay == "off"
            and CHANGE_CHECKS["medium"].name in mandatory
        )
        for audited in audited_objects:
            violations = [
                Violation(
                    audited,
                    finding.check.name,
                    finding.message,
                    finding.path,
                    finding.source,
                    change=finding,
                    additions=finding.additions,
                )
                for finding in (change.finding(audited.subject) for change in audited.changes())
                if finding.check.name in settings
            ]
            yield from violations
            passes = not any(violation.policy in mandatory for violation in violations)
            if needs_replay and passes and _has_several_mutators(audited):
                yield Unchecked(audited, _NEEDS_REPLAY, ReasonCode.REPLAY_OFF)


def _has_several_mutators(audited: AuditedObject) -> bool:
    return any(len(change.source.candidates) > 1 for change in audited.changes())
