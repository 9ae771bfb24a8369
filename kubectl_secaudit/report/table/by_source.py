"""The summary by source in a table, at several levels of detail."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from kubectl_secaudit.model.phrases import first_of
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.report.by_source import PolicySummary, SourceSummary, Summary
from kubectl_secaudit.report.table.page import Page, SummaryRow

_MOST_WORKLOADS_NAMED = 3
_MOST_FOLDED_NAMED = 6

Entry = TypeVar("Entry")


class Detail(NamedTuple):
    # How many fields or policies to name in a phrase.
    names: int
    doubts: int
    # Whether to spend lines on columns and spacing.
    roomy: bool
    # How many rows to give to policies, and to sources that do nothing notable. None is no limit.
    plain_rows: int | None = None


# From the most lines to the fewest.
DETAILS = (
    Detail(names=3, doubts=2, roomy=True),
    Detail(names=2, doubts=1, roomy=False),
    Detail(names=0, doubts=1, roomy=False),
    Detail(names=0, doubts=1, roomy=False, plain_rows=4),
    Detail(names=0, doubts=1, roomy=False, plain_rows=0),
)


def write_summary(page: Page, summary: Summary, detail: Detail, *, failing: bool) -> None:
    """`failing` says that these findings fail the run, so the reader needs a place to start."""
    plain = [each for each in summary.sources if not (each.effects.is_notable or each.doubts)]
    folded = _beyond(plain, detail.plain_rows)
    hidden = {each.label for each in folded}
    rows = [
        _source_row(each, detail, failing) for each in summary.sources if each.label not in hidden
    ]
    page.summary(("SOURCE", "WORKLOADS", "WHAT IT DOES"), rows, roomy=detail.roomy)
    _write_folded(page, "Sources of smaller changes", [(s.label, s.subjects) for s in folded])
    if rows and summary.policies and detail.roomy:
        page.blank()
    left = _beyond(summary.policies, detail.plain_rows)
    shown = summary.policies[: len(summary.policies) - len(left)]
    headers = ("POLICY", "OBJECTS", "VIOLATION")
    page.summary(headers, [_policy_row(each) for each in shown], roomy=detail.roomy)
    _write_folded(page, "Policies violated", [(each.policy, each.subjects) for each in left])


def _beyond(entries: list[Entry], rows: int | None) -> list[Entry]:
    return [] if rows is None else entries[rows:]


def _source_row(source: SourceSummary, detail: Detail, failing: bool) -> SummaryRow:
    remarks = source.remarks(detail.doubts)
    if failing:
        remarks.append(f"In {first_of(source.subjects, _MOST_WORKLOADS_NAMED)}.")
    phrase = source.effects.phrase(detail.names)
    return SummaryRow(source.label, len(source.subjects), "workload", phrase, remarks)


def _policy_row(policy: PolicySummary) -> SummaryRow:
    return SummaryRow(policy.policy, len(policy.subjects), "object", policy.text)


def _write_folded(page: Page, title: str, entries: Sequence[tuple[str, list[Subject]]]) -> None:
    if entries:
        names = [f"{name} ({len(subjects)})" for name, subjects in entries]
        page.paragraph(f"{title}: {first_of(names, _MOST_FOLDED_NAMED)}", hang=2)
