"""The counts of a run, and the sentences that give them."""

from collections import Counter
from typing import get_args

from kubectl_secaudit.model.conflicts import SELinuxDetail
from kubectl_secaudit.model.details import ProbeDetail
from kubectl_secaudit.model.finding import typed
from kubectl_secaudit.model.report import AUDIT, PROBE, SELINUX, Report, State
from kubectl_secaudit.model.results import SEVERITY_RANK
from kubectl_secaudit.report.text import count

_STATES: tuple[State, ...] = get_args(State)
_SHOWN_UNLESS_ZERO = ("approximate", "offline", "accepted")


def counts_of(report: Report) -> dict[str, int]:
    """Each checked object is in exactly one state, so that the states add up to the total."""
    counts = {**_totals(report), **_state_counts(report)}
    levels = Counter(finding.level for finding in report.standing())
    shown = ("mandatory", "advisory") if report.command == AUDIT else reversed(SEVERITY_RANK)
    counts.update({level: levels[level] for level in shown})
    return counts | {
        "withAssumptions": sum(bool(each.outcome.assumptions) for each in report.checked),
        "gaps": len(report.coverage.gaps),
        "withoutTemplate": len(report.coverage.without_template),
        "excepted": len(report.excepted()),
        "expiredExceptions": len(report.expired_entries),
        "unusedExceptions": len(report.unused_entries) + len(report.overruled_entries),
    }


def _totals(report: Report) -> dict[str, int]:
    if report.command == PROBE:
        details = [typed(each.detail, ProbeDetail) for each in report.checked]
        return {
            "namespaces": len(report.checked),
            "lost": sum(len(each.standing) for each in report.checked),
            "kept": sum(detail.kept for detail in details),
            "untested": sum(len(detail.untested) for detail in details),
        }
    totals = {"workloads": sum(each.is_workload for each in report.checked)}
    if report.command == SELINUX:
        totals["volumes"] = typed(report.detail, SELinuxDetail).volumes_checked
        totals["conflicts"] = sum(not finding.excepted for finding in report.shared_findings)
    elif report.command == AUDIT:
        totals["objects"] = len(report.checked) - totals["workloads"]
    return totals


def _state_counts(report: Report) -> dict[str, int]:
    counted = Counter(report.states())
    return {
        report.command.findings_word if state == "findings" else state: counted[state]
        for state in _STATES
    }


def summary_line(report: Report) -> str:
    return " ".join(summary_sentences(report))


def summary_sentences(report: Report) -> list[str]:
    counts = counts_of(report)
    states = _state_counts(report)
    if any(states.values()):
        shown = (
            f"{n} {state}" for state, n in states.items() if n or state not in _SHOWN_UNLESS_ZERO
        )
        sentences = [f"{_covered(counts)}: {', '.join(shown)}."]
    else:
        is_empty = not (report.standing() or report.coverage.left_out or counts["withoutTemplate"])
        sentences = [f"{_covered(counts)}{': nothing to check' if is_empty else ''}."]
    if counts["withAssumptions"] > counts["approximate"]:
        sentences.append(f"In all, {_approximate(counts)}.")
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
    return [*sentences, *strict_sentences(report)]


def strict_sentences(report: Report) -> list[str]:
    """Why --strict gives exit 2, if it does."""
    if not report.fails_strict:
        return []
    counts = counts_of(report)
    causes = []
    if counts["withAssumptions"]:
        causes.append(_approximate(counts))
    if inputs := counts["withoutTemplate"]:
        causes.append(f"{count(inputs, 'input has', 'inputs have')} no pod template to check")
    if report.coverage.left_out:
        causes.append("some pods or kinds were left out")
    return [f"--strict gives exit 2: {'; '.join(causes)}."]


def _approximate(counts: dict[str, int]) -> str:
    return f"{count(counts['withAssumptions'], 'result is', 'results are')} approximate"


def _covered(counts: dict[str, int]) -> str:
    if "namespaces" in counts:
        return count(counts["namespaces"], "namespace")
    workloads = count(counts["workloads"], "workload")
    if counts.get("objects"):
        return f"{workloads} and {count(counts['objects'], 'other object')}"
    return workloads
