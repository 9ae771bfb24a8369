"""`-o table`: a report's own table, then what every report ends with."""

import importlib
from collections.abc import Sequence

from kubectl_secaudit.model.findings import Checked, checked_in
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.summary import command_of, summary_sentences
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.tables.parts import some_of
from kubectl_secaudit.report.text import Screen
from kubectl_secaudit.report.wording import exception_warnings, run_notes, stand_in_sentence


def render(review: Review, screen: Screen) -> str:
    page = Page(screen)
    table = importlib.import_module(f"kubectl_secaudit.report.tables.{command_of(review)}")
    table.write(page, review.report)
    page.blank()
    checked = checked_in(review.report)
    _write_stand_ins(page, checked)
    _write_notes(page, checked)
    for note in run_notes(review):
        page.paragraph(f"Note: {note}", indent=0, hang=2)
    for gap in review.report.coverage.gaps:
        page.paragraph(f"Unchecked: {gap.reason} [{gap.reason_code}]", indent=0, hang=2)
    _write_exceptions(page, review)
    page.blank()
    page.sentences(summary_sentences(review))
    return page.text()


def _write_stand_ins(page: Page, checked: Sequence[Checked]) -> None:
    used = dict.fromkeys(stand_in for each in checked for stand_in in each.outcome.stand_ins)
    for alike in grouped(used, lambda stand_in: (stand_in.kind, stand_in.replacement)):
        page.paragraph(f"Stand-in: {stand_in_sentence(*alike)}", indent=0, hang=2)
        users = set(alike)
        _write_whom(page, [c for c in checked if users.intersection(c.outcome.stand_ins)], checked)


def _write_notes(page: Page, checked: Sequence[Checked]) -> None:
    notes = [(note, each) for each in checked for note in each.outcome.notes]
    for same in grouped(notes, lambda pair: pair[0]):
        page.paragraph(f"Note: {same[0][0]}", indent=0, hang=2)
        _write_whom(page, [each for _, each in same], checked)


def _write_whom(page: Page, some: Sequence[Checked], everyone: Sequence[Checked]) -> None:
    if len(some) < len(everyone):
        page.names("For", some_of([each.subject for each in some]))


def _write_exceptions(page: Page, review: Review) -> None:
    # These still stand above as denied or unchecked, so say why they do not fail the run.
    refusals = [each for each in review.excepted if each.finding.reason_code]
    for same in grouped(refusals, lambda each: (each.finding.reason_code, each.entries[0].reason)):
        code, reason = same[0].finding.reason_code, same[0].entries[0].reason
        page.paragraph(f"Excepted [{code}]: {reason}", indent=0, hang=2)
        page.names("For", some_of([each.finding.subjects[0] for each in same]))
    for warning in exception_warnings(review):
        page.paragraph(warning, indent=0, hang=2)
