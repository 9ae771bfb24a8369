"""Decides which findings are listed in full, in what order, and which objects share a block."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

from kubectl_secaudit.model.checks import CHANGE_CHECKS
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.report import Checked, Report
from kubectl_secaudit.model.results import SEVERITY_RANK, Outcome, Subject
from kubectl_secaudit.report.rows import change_of, rows_of
from kubectl_secaudit.report.text import grouped
from kubectl_secaudit.report.wording import without_pod_name

_FEW_ROWS = 30
_MEDIUM_CHANGE = CHANGE_CHECKS["medium"].id
_STATUS_RANK = {"unchecked": len(SEVERITY_RANK), "denied": len(SEVERITY_RANK) + 1}


class Member(NamedTuple):
    """An object, and those of its findings that one block shows."""

    checked: Checked
    findings: list[Finding]


class Block(NamedTuple):
    """Objects for which the same thing is shown."""

    members: list[Member]
    # Whether it says why they are denied or unchecked.
    shows_failure: bool = False

    @property
    def first(self) -> Checked:
        return self.members[0].checked

    @property
    def findings(self) -> list[Finding]:
        return self.members[0].findings

    @property
    def subjects(self) -> list[Subject]:
        return [member.checked.subject for member in self.members]


def is_minor(finding: Finding) -> bool:
    """Whether it may be summarised. --fail-on decides the exit code, and not this."""
    if SEVERITY_RANK[finding.severity] > SEVERITY_RANK["low"] or finding.volume:
        return False
    change = change_of(finding)
    return not (change and change.caused_denial)


def minor_findings(report: Report) -> list[Finding]:
    return [each for checked in report.checked for each in checked.standing if is_minor(each)]


def rank(finding: Finding) -> int:
    """Higher is worse."""
    return _STATUS_RANK[finding.status] if finding.status else SEVERITY_RANK[finding.severity]


def worst_first(blocks: Iterable[Block]) -> list[Block]:
    def block_rank(block: Block) -> tuple[int, bool]:
        status = block.first.status_finding if block.shows_failure else None
        standing = [status] if status and not status.excepted else []
        # `audit` ranks all that is mandatory alike, the `medium` changes of `diff` too.
        ranks = ((rank(f), f.check.id != _MEDIUM_CHANGE) for f in [*standing, *block.findings])
        return max(ranks, default=(0, False))

    return sorted(blocks, key=block_rank, reverse=True)


def failure_key(outcome: Outcome) -> Hashable:
    """Equal for outcomes that are shown in the same words."""
    return outcome.status, without_pod_name(outcome.reason or ""), outcome.reason_code


def finding_key(finding: Finding) -> Hashable:
    """Equal for findings that are shown in the same words, whatever their subjects."""
    change = change_of(finding)
    return (
        (finding.level, finding.check.id, finding.check_id, finding.policy_groups),
        (finding.path, rows_of(finding), finding.message),
        (finding.source, change and change.added_by),
    )


def _member_key(member: Member) -> Hashable:
    return member.checked.is_workload, tuple(map(finding_key, member.findings))


def serious_blocks(
    report: Report, denial_key: Callable[[Checked], Hashable] = lambda checked: None
) -> list[Block]:
    """What is denied, unchecked or not minor, worst first.

    `denial_key` tells apart failed objects that have the same reason and the same findings.
    """
    failed, others = [], []
    for checked in report.checked:
        serious = [each for each in checked.standing if not is_minor(each)]
        if checked.outcome.has_failed:
            # A change may explain the failure. A violation that a source introduces does not.
            failed.append(Member(checked, [f for f in serious if change_of(f) or not f.source]))
            serious = [each for each in serious if each.source and not change_of(each)]
        if serious:
            others.append(Member(checked, serious))

    def failed_key(member: Member) -> Hashable:
        checked = member.checked
        failure = failure_key(checked.outcome), bool(checked.status_excepted), denial_key(checked)
        return failure, _member_key(member)

    blocks = [Block(alike, shows_failure=True) for alike in grouped(failed, failed_key)]
    return worst_first([*blocks, *_with_each_cause_once(others)])


def _with_each_cause_once(members: list[Member]) -> Iterator[Block]:
    """What one source does to many objects is in one block, whatever else each of them has."""
    keys = [[finding_key(each) for each in member.findings] for member in members]
    holders = defaultdict(list)
    for index, own_keys in enumerate(keys):
        for key in dict.fromkeys(own_keys):
            holders[key].append(index)
    # Findings that exactly the same objects have stay together.
    numbers: dict[tuple[int, ...], int] = {}
    audiences = {
        key: numbers.setdefault(tuple(indexes), len(numbers))
        for key, indexes in holders.items()
        if len(indexes) > 1
    }
    parts = []
    for member, own_keys in zip(members, keys, strict=True):
        by_audience = defaultdict(list)
        for finding, key in zip(member.findings, own_keys, strict=True):
            by_audience[audiences.get(key) if finding.source else None].append(finding)
        parts += [Member(member.checked, findings) for findings in by_audience.values()]
    return map(Block, grouped(parts, _member_key))


def minor_blocks(report: Report) -> list[Block]:
    members = (Member(each, list(filter(is_minor, each.standing))) for each in report.checked)
    return worst_first(map(Block, grouped((m for m in members if m.findings), _member_key)))


def are_few(minor: Iterable[Finding]) -> bool:
    """Whether their rows are few enough to read. `info` rows were asked for, and do not count."""
    return sum(len(each.additions) or 1 for each in minor if each.severity != "info") <= _FEW_ROWS
