"""`-o table`: a report's own table, then what every report ends with."""

import importlib
from collections.abc import Sequence

from kubectl_secaudit.model.findings import Checked, checked_in
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.model.review import Review
from kubectl_secaudit.report.summary import command_of, summary_sentences
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.tables.parts import grouped
from kubectl_secaudit.report.text import Screen
from kubectl_secaudit.report.wording import exception_warnings, run_notes, stand_in_sentence

_MOST_NAMED_UNDER_A_NOTE = 6


def render(review: Review, screen: Screen) -> str:
    page = Page(screen)
    table = importlib.import_module(f"kubectl_secaudit.report.tables.{command_of(review)}")
    table.write(page, review.report)
    page.blank()
    _write_remarks(page, checked_in(review.report))
    for note in run_notes(review):
        page.paragraph(f"Note: {note}", indent=0, hang=2)
    for gap in review.report.coverage.gaps:
        page.paragraph(f"Unchecked: {gap.reason} [{gap.reason_code}]", indent=0, hang=2)
    _write_exceptions(page, review)
    page.blank()
    page.sentences(summary_sentences(review))
    return page.text()


def _write_remarks(page: Page, checked: Sequence[Checked]) -> None:
    """Each stand-in and note once, with whom it is about."""
    remarks = [
        (f"Stand-in: {stand_in_sentence(stand_in)}", each.subject)
        for each in checked
        for stand_in in each.outcome.stand_ins
    ]
    remarks += [(f"Note: {note}", each.subject) for each in checked for note in each.outcome.notes]
    for same in grouped(remarks, lambda remark: remark[0]):
        page.paragraph(same[0][0], indent=0, hang=2)
        if len(same) < len(checked):
            page.names("For", _some_of([subject for _, subject in same]))


def _some_of(subjects: Sequence[Subject]) -> list[str]:
    names = [str(subject) for subject in subjects[:_MOST_NAMED_UNDER_A_NOTE]]
    more = len(subjects) - len(names)
    return [*names, f"and {more} more (see -o json)"] if more else names


def _write_exceptions(page: Page, review: Review) -> None:
    # These still stand above as denied or unchecked, so say why they do not fail the run.
    refusals = [each for each in review.excepted if each.finding.reason_code]
    for same in grouped(refusals, lambda each: (each.finding.reason_code, each.entries[0].reason)):
        code, reason = same[0].finding.reason_code, same[0].entries[0].reason
        page.paragraph(f"Excepted [{code}]: {reason}", indent=0, hang=2)
        page.names("For", _some_of([each.finding.subjects[0] for each in same]))
    for warning in exception_warnings(review):
        page.paragraph(warning, indent=0, hang=2)
