"""Summarises findings by their source, or by their policy where they have none.

Tables and Markdown share it. It takes any findings, so it serves a part of a report too.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.phrases import count, first_of
from kubectl_secaudit.model.report import AUDIT, Report
from kubectl_secaudit.model.results import Source, Subject
from kubectl_secaudit.report.effects import Effects
from kubectl_secaudit.report.text import grouped
from kubectl_secaudit.report.wording import source_label

UNPROVEN = "not proven"
_MOST_CANDIDATES = 12


class SourceSummary(NamedTuple):
    # A proven source's name. All the findings that have only candidates share `UNPROVEN`.
    label: str
    subjects: list[Subject]
    effects: Effects
    # Every candidate of any of its findings, the commonest first.
    candidates: list[str]
    # Why no name is proven, or what the proof leaves open, the commonest first.
    doubts: list[str]

    def remarks(self, most_doubts: int) -> list[str]:
        """The sentences that must stand beside the label."""
        remarks = self.doubts[:most_doubts]
        if more := len(self.doubts) - len(remarks):
            remarks.append(f"({count(more, 'more reason')} in -o wide.)")
        if self.candidates:
            remarks.insert(0, f"Candidates: {first_of(self.candidates, _MOST_CANDIDATES)}.")
        return remarks


class PolicySummary(NamedTuple):
    policy: str
    subjects: list[Subject]
    # Its one message, or the commonest as an example.
    text: str


class Summary(NamedTuple):
    """Each list starts with the entry that has the most workloads."""

    sources: list[SourceSummary]
    policies: list[PolicySummary]


def summarise(findings: Sequence[Finding]) -> Summary:
    by_source = grouped((each for each in findings if each.source), _source_key)
    by_policy = grouped((each for each in findings if not each.source), lambda f: f.check.id)
    return Summary(
        sorted(map(_source_summary, by_source), key=lambda s: (-len(s.subjects), s.label)),
        sorted(map(_policy_summary, by_policy), key=lambda p: (-len(p.subjects), p.policy)),
    )


def title_of(report: Report, *, follows_others: bool) -> str:
    """What to call the minor findings of a report."""
    if report.command == AUDIT:
        return "Advisory violations"
    if report.fail_on == "low":
        return "Low changes, which fail with --fail-on low"
    return "Other changes by admission" if follows_others else "Changes by admission"


def _is_unproven(source: Source) -> bool:
    return not source.name and source.type not in ("builtin", "unknown-field")


def _source_key(finding: Finding) -> Hashable:
    source = finding.source
    return None if source is None or _is_unproven(source) else source.identity


def _source_summary(findings: list[Finding]) -> SourceSummary:
    effects = Effects()
    by_subject = grouped(findings, lambda finding: finding.subjects)
    for of_one in by_subject:
        effects.add_workload(of_one)
    sources = Counter(finding.source for finding in findings if finding.source)
    first = next(iter(sources))
    return SourceSummary(
        UNPROVEN if _is_unproven(first) else source_label(first),
        [subject for of_one in by_subject for subject in of_one[0].subjects],
        effects,
        [] if first.name else _by_use((source.candidates, n) for source, n in sources.items()),
        _by_use((source.reasons, n) for source, n in sources.items()),
    )


def _by_use(lists: Iterable[tuple[Sequence[str], int]]) -> list[str]:
    uses: Counter[str] = Counter()
    for texts, number in lists:
        uses.update(dict.fromkeys(texts, number))
    return [text for text, _ in uses.most_common()]


def _policy_summary(findings: list[Finding]) -> PolicySummary:
    messages = Counter(finding.message for finding in findings)
    commonest = messages.most_common(1)[0][0]
    return PolicySummary(
        findings[0].check.id,
        list(dict.fromkeys(subject for finding in findings for subject in finding.subjects)),
        commonest if len(messages) == 1 else f"For example: {commonest}",
    )
