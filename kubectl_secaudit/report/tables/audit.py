"""The table of `audit`. Objects that fare alike share one block; clean ones have none."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model.results import Source
from kubectl_secaudit.model.violations import AuditedObject, AuditReport, Violation
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.tables.parts import (
    is_refused,
    refusal_likeness,
    write_refusal,
    write_subjects,
)
from kubectl_secaudit.report.wording import source_name, source_sentence

_LEVEL_WIDTH = len("mandatory  ")


def write(page: Page, report: AuditReport) -> None:
    explained: set[Source] = set()
    for noun, audited in (("workload", report.workloads), ("object", report.objects)):
        notable = (each for each in audited if each.violations or is_refused(each.outcome))
        for alike in grouped(notable, _likeness):
            first = alike[0]
            write_subjects(page, [each.subject for each in alike], first.outcome, noun)
            write_refusal(page, first.outcome)
            if first.violations and is_refused(first.outcome):
                page.blank()
            _write_violations(page, first.violations)
            _explain_sources(page, first.violations, explained)
    _write_packs(page, report)


def _likeness(audited: AuditedObject) -> Hashable:
    return refusal_likeness(audited.outcome), audited.violations


def _write_violations(page: Page, violations: Sequence[Violation]) -> None:
    """A message is a sentence and a path is long, so they stand below their policy, not beside."""
    for same in grouped(
        violations, lambda row: (row.enforcement_level, row.pack, row.policy, row.groups)
    ):
        first = same[0]
        demanded = f" (PolicyGroup {', '.join(first.groups)})" if first.groups else ""
        level = first.enforcement_level.ljust(_LEVEL_WIDTH)
        page.paragraph(f"{level}{first.pack}/{first.policy}{demanded}", hang=_LEVEL_WIDTH)
        for row in same:
            page.paragraph(row.message, indent=4, hang=2)
            if row.path:
                page.line(f"at {row.path}", indent=6)
            if source := row.introduced_by:
                by = "by" if source.name else "in admission; its source is"
                page.paragraph(f"introduced {by} {source_name(source)}", indent=6, hang=2)


def _explain_sources(page: Page, violations: Sequence[Violation], explained: set[Source]) -> None:
    for source in (row.introduced_by for row in violations):
        if source and source not in explained:
            explained.add(source)
            page.blank()
            page.paragraph(source_sentence(source))


def _write_packs(page: Page, report: AuditReport) -> None:
    """A pass means little unless it says what was enforced."""
    packs = {each.pack: None for each in report.policies if each.enforcement_level != "disabled"}
    groups = {group for each in report.workloads + report.objects for group in each.groups}
    page.blank()
    if report.policies:
        page.names("Packs", packs or ["none, since every policy is disabled"], indent=0)
    if report.policies and groups:
        page.names("PolicyGroups", sorted(groups), indent=0)
