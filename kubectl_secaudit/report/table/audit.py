"""The table of `audit`. Objects with the same result share one block; clean ones have none."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.report import Checked, Report
from kubectl_secaudit.model.results import Source
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.table.parts import failure_key, write_failure, write_subjects
from kubectl_secaudit.report.text import grouped
from kubectl_secaudit.report.wording import open_doubts, source_name, source_sentence

_LEVEL_WIDTH = len("mandatory  ")


def write(page: Page, report: Report) -> None:
    explained: set[Source] = set()
    notable = (each for each in report.checked if each.standing or each.outcome.has_failed)
    for alike in grouped(notable, _block_key):
        first = alike[0]
        noun = "workload" if first.is_workload else "object"
        write_subjects(page, [each.subject for each in alike], first.outcome, noun)
        write_failure(page, first.outcome)
        if first.standing and first.outcome.has_failed:
            page.blank()
        _write_violations(page, first.standing)
        for source in (finding.source for finding in first.standing):
            if source and source not in explained:
                explained.add(source)
                page.blank()
                page.paragraph(source_sentence(source))
    _write_packs(page, report)


def _block_key(checked: Checked) -> Hashable:
    violations = tuple((_policy_key(f), f.path, f.message, f.source) for f in checked.standing)
    return checked.is_workload, failure_key(checked.outcome), violations


def _policy_key(violation: Finding) -> Hashable:
    return violation.level, violation.check.id, violation.policy_groups


def _write_violations(page: Page, violations: Sequence[Finding]) -> None:
    """A message is a sentence and a path is long, so they go below their policy."""
    for same in grouped(violations, _policy_key):
        first = same[0]
        groups = f" (PolicyGroup {', '.join(first.policy_groups)})" if first.policy_groups else ""
        level = first.level.ljust(_LEVEL_WIDTH)
        page.paragraph(f"{level}{first.check.id}{groups}", hang=_LEVEL_WIDTH)
        for violation in same:
            page.paragraph(violation.message, indent=4, hang=2)
            if violation.path:
                page.line(f"at {violation.path_text}", indent=6)
            if source := violation.source:
                by = "by" if source.name else "in admission; its source is"
                page.paragraph(f"introduced {by} {source_name(source)}", indent=6, hang=2)
                for doubt in open_doubts(source):
                    page.paragraph(doubt, indent=8, hang=2)


def _write_packs(page: Page, report: Report) -> None:
    """A pass means little unless it says what was enforced."""
    packs = {each.pack: None for each in report.policies if each.enforcement_level != "disabled"}
    groups = {group for each in report.checked for group in each.policy_groups}
    page.blank()
    if report.policies:
        page.names("Packs", packs or ["none, since every policy is disabled"], indent=0)
    if report.policies and groups:
        page.names("PolicyGroups", sorted(groups), indent=0)
