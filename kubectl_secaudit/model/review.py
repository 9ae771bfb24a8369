"""A report weighed against the exceptions and the threshold: what every format shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timezone
from typing import Literal, TypeVar

from kubectl_secaudit.model.changes import DiffReport, ProbeReport
from kubectl_secaudit.model.conflicts import SELinuxReport
from kubectl_secaudit.model.exceptions import Entry, EntryIndex
from kubectl_secaudit.model.findings import Finding, Report, findings_in, namespace_subject
from kubectl_secaudit.model.results import SEVERITY_RANK, Subject
from kubectl_secaudit.model.violations import AuditedObject

Threshold = Literal["high", "medium", "low", "never"]
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Excepted:
    finding: Finding
    # One entry, or for a conflict those that between them cover its workloads.
    entries: tuple[Entry, ...]


@dataclass(frozen=True, slots=True)
class Review:
    # Without its excepted findings. An excepted denied or unchecked workload keeps its status.
    report: Report
    # Those that no exception covers.
    findings: tuple[Finding, ...]
    fail_on: Threshold
    excepted: tuple[Excepted, ...] = ()
    expired: tuple[Entry, ...] = ()
    unused: tuple[Entry, ...] = ()
    # Entries that match only what a PolicyGroup demands.
    overruled: tuple[Entry, ...] = ()

    def fails(self, finding: Finding) -> bool:
        """Whether this finding alone would keep the exit code from 0."""
        if finding.kind in ("denied", "unchecked", "gap"):
            return True
        if self.fail_on == "never":
            return False
        return SEVERITY_RANK[finding.severity] >= SEVERITY_RANK[self.fail_on]

    @property
    def exit_code(self) -> int:
        if any(finding.kind in ("unchecked", "gap") for finding in self.findings):
            return 2
        return int(any(map(self.fails, self.findings)))


def review_of(
    report: Report,
    entries: Sequence[Entry] = (),
    fail_on: Threshold = "medium",
    today: date | None = None,
) -> Review:
    if not entries:
        return Review(report, tuple(findings_in(report)), fail_on)
    today = today or datetime.now(timezone.utc).date()
    current = [entry for entry in entries if not entry.has_expired(today)]
    index = EntryIndex(current)
    standing, excepted = [], []
    used: set[Entry] = set()
    overruled: set[Entry] = set()
    for finding in findings_in(report):
        covering = [index.covering(finding, subject) for subject in finding.subjects]
        matched = tuple(dict.fromkeys(entry for found in covering for entry in found))
        (overruled if finding.groups else used).update(matched)
        if covering and all(covering) and not finding.groups:
            excepted.append(Excepted(finding, matched))
        else:
            standing.append(finding)
    idle = [entry for entry in current if entry not in used]
    return Review(
        _without(report, excepted),
        tuple(standing),
        fail_on,
        tuple(excepted),
        expired=tuple(entry for entry in entries if entry.has_expired(today)),
        unused=tuple(entry for entry in idle if entry not in overruled),
        overruled=tuple(entry for entry in idle if entry in overruled),
    )


def _without(report: Report, excepted: Sequence[Excepted]) -> Report:
    # By identity, since details hold JSON; and by subject, since equal workloads may share one.
    gone = {(each.finding.subjects[0], id(each.finding.detail)) for each in excepted}

    def kept(subject: Subject, details: tuple[T, ...]) -> tuple[T, ...]:
        return tuple(detail for detail in details if (subject, id(detail)) not in gone)

    def audited(objects: tuple[AuditedObject, ...]) -> tuple[AuditedObject, ...]:
        return tuple(replace(o, violations=kept(o.subject, o.violations)) for o in objects)

    if isinstance(report, DiffReport):
        workloads = (replace(w, changes=kept(w.subject, w.changes)) for w in report.workloads)
        return replace(report, workloads=tuple(workloads))
    if isinstance(report, ProbeReport):
        probes = (
            replace(n, lost=kept(namespace_subject(n.name), n.lost)) for n in report.namespaces
        )
        return replace(report, namespaces=tuple(probes))
    if isinstance(report, SELinuxReport):
        accepted = {identity for _, identity in gone}
        return replace(
            report, conflicts=tuple(c for c in report.conflicts if id(c) not in accepted)
        )
    return replace(report, workloads=audited(report.workloads), objects=audited(report.objects))
