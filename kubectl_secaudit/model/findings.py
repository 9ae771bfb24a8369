"""One shape for all that a report can hold against something.

Exceptions, exit codes and the CI formats are written once, against this.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kubectl_secaudit.model.changes import Change, DiffReport, ProbeReport
from kubectl_secaudit.model.checks import CHANGE_RULES, DENIED, UNCHECKED, conflict_rule
from kubectl_secaudit.model.conflicts import Conflict, SELinuxReport
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Gap, Outcome, Severity, Source, Subject
from kubectl_secaudit.model.violations import AuditReport, Violation

Report = DiffReport | ProbeReport | SELinuxReport | AuditReport
Kind = Literal["change", "conflict", "violation", "denied", "unchecked", "gap"]


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    # `pack/policy`.
    rule: str
    # A conflict has several, and a gap none.
    subjects: tuple[Subject, ...]
    severity: Severity
    message: str
    # The part of the report that it stands for.
    detail: Change | Conflict | Violation | Outcome | Gap
    path: str | None = None
    source: Source | None = None
    reason_code: ReasonCode | None = None
    # The PolicyGroups that demand it.
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Checked:
    """A workload, object or namespace that a report covers."""

    subject: Subject
    outcome: Outcome
    details: tuple[Change | Violation, ...] = ()
    groups: tuple[str, ...] = ()


def namespace_subject(name: str) -> Subject:
    return Subject("", "Namespace", name, "v1")


def checked_in(report: Report) -> list[Checked]:
    if isinstance(report, DiffReport):
        return [Checked(each.subject, each.outcome, each.changes) for each in report.workloads]
    if isinstance(report, ProbeReport):
        return [
            Checked(namespace_subject(each.name), each.outcome, each.lost)
            for each in report.namespaces
        ]
    if isinstance(report, SELinuxReport):
        return [Checked(each.subject, each.outcome) for each in report.workloads]
    return [
        Checked(each.subject, each.outcome, each.violations, each.groups)
        for each in report.workloads + report.objects
    ]


def findings_in(report: Report) -> Iterator[Finding]:
    for checked in checked_in(report):
        if checked.outcome.status in ("denied", "unchecked"):
            yield _of_outcome(checked)
        for detail in checked.details:
            if isinstance(detail, Change):
                yield _of_change(checked.subject, detail)
            else:
                yield _of_violation(checked.subject, detail)
    if isinstance(report, SELinuxReport):
        yield from map(_of_conflict, report.conflicts)
    for gap in report.coverage.gaps:
        yield Finding("gap", UNCHECKED.id, (), "high", gap.reason, gap, reason_code=gap.reason_code)


def _of_outcome(checked: Checked) -> Finding:
    outcome = checked.outcome
    kind: Kind = "denied" if outcome.status == "denied" else "unchecked"
    return Finding(
        kind,
        DENIED.id if kind == "denied" else UNCHECKED.id,
        (checked.subject,),
        "high",
        outcome.reason or "No reason was given.",
        outcome,
        reason_code=outcome.reason_code,
        groups=checked.groups,
    )


def _of_change(subject: Subject, change: Change) -> Finding:
    return Finding(
        "change",
        CHANGE_RULES[change.severity].id,
        (subject,),
        change.severity,
        change.message,
        change,
        change.path,
        change.source,
    )


def _of_violation(subject: Subject, violation: Violation) -> Finding:
    return Finding(
        "violation",
        f"{violation.pack}/{violation.policy}",
        (subject,),
        "high" if violation.enforcement_level == "mandatory" else "low",
        violation.message,
        violation,
        violation.path,
        violation.introduced_by,
        groups=violation.groups,
    )


def _of_conflict(conflict: Conflict) -> Finding:
    subjects = (each for group in conflict.groups for each in group.workloads + group.bare_pods)
    return Finding(
        "conflict",
        conflict_rule(conflict).id,
        tuple(dict.fromkeys(subjects)),
        conflict.severity,
        conflict.full_message,
        conflict,
    )
