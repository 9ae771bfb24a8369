"""The counts of a run, and the sentence that gives them."""

from collections import Counter

from kubectl_secaudit.model.changes import DiffReport, ProbeReport
from kubectl_secaudit.model.conflicts import SELinuxReport
from kubectl_secaudit.model.findings import Checked, checked_in
from kubectl_secaudit.model.results import SEVERITY_RANK, Subject
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.model.violations import AuditReport
from kubectl_secaudit.report.text import count

# What each report calls a workload with findings.
_WITH_FINDINGS = {
    DiffReport: "changed",
    ProbeReport: "affected",
    SELinuxReport: "conflicting",
    AuditReport: "violating",
}
_SHOWN_UNLESS_ZERO = ("approximate", "offline", "accepted")


def command_of(review: Review) -> str:
    return type(review.report).__name__.removesuffix("Report").lower()


def counts_of(review: Review) -> dict[str, int]:
    """Each workload is in exactly one state, so that the states add up to the total."""
    report = review.report
    counts = {**_totals(review), **_states(review)}
    severities = Counter(
        finding.severity
        for finding in review.findings
        if finding.kind in ("change", "conflict", "violation")
    )
    if isinstance(report, AuditReport):
        counts.update(mandatory=severities["high"], advisory=severities["low"])
    else:
        counts.update({severity: severities[severity] for severity in reversed(SEVERITY_RANK)})
    return counts | {
        "gaps": len(report.coverage.gaps),
        "withoutTemplate": len(report.coverage.without_template),
        "excepted": len(review.excepted),
        "expiredExceptions": len(review.expired),
        "unusedExceptions": len(review.unused) + len(review.overruled),
    }


def _totals(review: Review) -> dict[str, int]:
    report = review.report
    if isinstance(report, ProbeReport):
        return {
            "namespaces": len(report.namespaces),
            "lost": sum(len(each.lost) for each in report.namespaces),
            "kept": sum(each.kept for each in report.namespaces),
            "untested": sum(len(each.untested) for each in report.namespaces),
        }
    totals = {"workloads": len(report.workloads)}
    if isinstance(report, SELinuxReport):
        totals.update(volumes=report.volumes_checked, conflicts=len(report.conflicts))
    elif isinstance(report, AuditReport):
        totals.update(objects=len(report.objects))
    return totals


def _states(review: Review) -> dict[str, int]:
    with_findings = _WITH_FINDINGS[type(review.report)]
    found = {s for each in review.findings if each.severity != "info" for s in each.subjects}
    accepted = {
        s
        for each in review.excepted
        if each.finding.severity != "info"
        for s in each.finding.subjects
    }
    states = dict.fromkeys((with_findings, "clean", *_SHOWN_UNLESS_ZERO, "denied", "unchecked"), 0)
    for checked in checked_in(review.report):
        states[_state(checked, found, accepted) or with_findings] += 1
    return states


def _state(checked: Checked, found: set[Subject], accepted: set[Subject]) -> str | None:
    """None for a workload with findings."""
    status = checked.outcome.status
    if status in ("denied", "unchecked"):
        return status
    if checked.subject in found:
        return None
    if checked.outcome.stand_ins:
        return "approximate"
    if checked.subject in accepted:
        return "accepted"
    return "offline" if status == "offline" else "clean"


def summary_line(review: Review) -> str:
    return " ".join(summary_sentences(review))


def summary_sentences(review: Review) -> list[str]:
    counts = counts_of(review)
    states = _states(review)
    if any(states.values()):
        shown = (
            f"{n} {state}" for state, n in states.items() if n or state not in _SHOWN_UNLESS_ZERO
        )
        sentences = [f"{_covered(counts)}: {', '.join(shown)}."]
    else:
        sentences = [f"{_covered(counts)}{'' if review.findings else ': nothing to check'}."]
    if "lost" in counts:
        sentences.append("Fields: {lost} lost, {kept} kept, {untested} untested.".format(**counts))
    if "conflicts" in counts:
        conflicts, volumes = (
            count(counts["conflicts"], "conflict"),
            count(counts["volumes"], "volume"),
        )
        sentences.append(f"{conflicts} on {volumes} checked.")
    if counts.get("mandatory") or counts.get("advisory"):
        sentences.append("Violations: {mandatory} mandatory, {advisory} advisory.".format(**counts))
    if counts["gaps"]:
        sentences.append(f"{count(counts['gaps'], 'other check')} could not be made.")
    if counts["excepted"]:
        sentences.append(f"{count(counts['excepted'], 'finding')} excepted.")
    return sentences


def _covered(counts: dict[str, int]) -> str:
    if "namespaces" in counts:
        return count(counts["namespaces"], "namespace")
    workloads = count(counts["workloads"], "workload")
    if counts.get("objects"):
        return f"{workloads} and {count(counts['objects'], 'other object')}"
    return workloads
