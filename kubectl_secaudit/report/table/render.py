"""`-o table`: a report's own table, then what every report ends with."""

from collections.abc import Sequence

from kubectl_secaudit.model.report import AUDIT, DIFF, PROBE, SELINUX, Checked, Report
from kubectl_secaudit.report.assumptions import assumption_groups
from kubectl_secaudit.report.summary import summary_sentences
from kubectl_secaudit.report.table import audit, diff, probe, selinux
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.table.parts import write_failures
from kubectl_secaudit.report.text import Screen, grouped, some_of
from kubectl_secaudit.report.wording import (
    exception_warnings,
    finding_text,
    run_notes,
)

_LAYOUTS = {DIFF: diff.write, PROBE: probe.write, SELINUX: selinux.write, AUDIT: audit.write}


def render(report: Report, screen: Screen) -> str:
    page = Page(screen)
    _LAYOUTS.get(report.command, _write_findings)(page, report)
    page.blank()
    checked = report.checked
    _write_assumptions(page, report)
    _write_notes(page, checked)
    for note in run_notes(report):
        page.paragraph(f"Note: {note}", indent=0, hang=2)
    for gap in report.coverage.gaps:
        page.paragraph(f"Unchecked: {gap.reason} [{gap.reason_code}]", indent=0, hang=2)
    _write_exceptions(page, report)
    page.blank()
    page.sentences(summary_sentences(report))
    return page.text()


def _write_findings(page: Page, report: Report) -> None:
    """The table of any command that has no layout of its own."""
    findings = (finding for finding in report.standing() if not finding.status)
    for same in grouped(findings, lambda finding: finding.subjects):
        page.heading(", ".join(map(str, same[0].subjects)))
        for finding in same:
            page.paragraph(
                f"{finding.level} {finding.check.id}: {finding_text(finding, None)}", hang=2
            )
    write_failures(page, report.checked)


def _write_assumptions(page: Page, report: Report) -> None:
    for group in assumption_groups(report):
        page.paragraph(f"Approximate: {group.message} [{group.code}]", indent=0, hang=2)
        page.names("For", some_of(group.subjects))


def _write_notes(page: Page, checked: Sequence[Checked]) -> None:
    notes = [(note, each) for each in checked for note in each.outcome.notes]
    for same in grouped(notes, lambda pair: pair[0]):
        page.paragraph(f"Note: {same[0][0]}", indent=0, hang=2)
        if len(same) < len(checked):
            page.names("For", some_of([each.subject for _, each in same]))


def _write_exceptions(page: Page, report: Report) -> None:
    # These still stand above as denied or unchecked, so say why they do not fail the run.
    statuses = [finding for finding in report.excepted() if finding.status]
    for same in grouped(statuses, lambda each: (each.reason_code, each.excepted[0].reason)):
        code, reason = same[0].reason_code, same[0].excepted[0].reason
        page.paragraph(f"Excepted [{code}]: {reason}", indent=0, hang=2)
        page.names("For", some_of([each.subjects[0] for each in same]))
    for warning in exception_warnings(report):
        page.paragraph(warning, indent=0, hang=2)
