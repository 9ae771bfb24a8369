"""Adds up what the packs said: one row a violation, at the strictest level that anyone set."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from kubectl_secaudit.audit.cases import Case
from kubectl_secaudit.audit.pack import Breach, Undecided, Verdict, reported_level
from kubectl_secaudit.audit.plan import Assignment
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Outcome, Subject
from kubectl_secaudit.model.violations import AuditedObject, AuditReport, PolicyInfo, Violation

_STRICTNESS = {"disabled": 0, "advisory": 1, "mandatory": 2}
_MOST_REASONS = 3


class Tally:
    def __init__(self, groups: Mapping[str, tuple[str, ...]]) -> None:
        self._groups = groups
        self._matched: set[Case] = set()
        # By case; or by a made-up subject, for what a policy holds against the whole input.
        self._rows: defaultdict[Case | Subject, dict[Hashable, Violation]] = defaultdict(dict)
        self._undecided: defaultdict[Case, dict[str, ReasonCode]] = defaultdict(dict)
        self._policies: dict[tuple[str, str], PolicyInfo] = {}
        self._coverage = Coverage()

    def cover(self, coverage: Coverage) -> None:
        self._coverage += coverage

    def ran(self, assignment: Assignment) -> None:
        for info in assignment.pack.describe(assignment.settings):
            known = self._policies.get((info.pack, info.name), info)
            self._policies[info.pack, info.name] = max(
                known, info, key=lambda each: _STRICTNESS[each.enforcement_level]
            )

    def add(self, verdict: Verdict, assignment: Assignment, cases: Sequence[Case]) -> None:
        if isinstance(verdict, Breach):
            holder = verdict.case or _whole_input(assignment.pack.name, cases)
            self._add_breach(holder, verdict, assignment)
        elif isinstance(verdict, Undecided):
            self.leave_unchecked(verdict)
        if verdict.case:
            self._matched.add(verdict.case)

    def leave_unchecked(self, undecided: Undecided) -> None:
        self._matched.add(undecided.case)
        if undecided.reason_code != undecided.case.outcome.reason_code:
            self._undecided[undecided.case][undecided.reason] = undecided.reason_code

    def _add_breach(self, holder: Case | Subject, breach: Breach, assignment: Assignment) -> None:
        row = Violation(
            assignment.pack.name,
            breach.policy,
            reported_level(assignment.settings[breach.policy]),
            breach.path,
            breach.message,
            breach.introduced_by,
            (assignment.group,) if assignment.group else (),
        )
        key = (row.pack, row.policy, row.path, breach.identity or row.message)
        if known := self._rows[holder].get(key):
            row = replace(
                known,
                enforcement_level=max(
                    known.enforcement_level, row.enforcement_level, key=_STRICTNESS.__getitem__
                ),
                groups=tuple(sorted({*known.groups, *row.groups})),
            )
        self._rows[holder][key] = row

    def report(self, cases: Sequence[Case], whole_input_outcome: Outcome) -> AuditReport:
        workloads = [self._audited(case) for case in cases if case.is_workload]
        objects = [
            self._audited(case) for case in cases if not case.is_workload and case in self._matched
        ]
        objects += [
            AuditedObject(subject, whole_input_outcome, self._violations(subject))
            for subject in sorted(each for each in self._rows if isinstance(each, Subject))
        ]
        policies = tuple(self._policies[key] for key in sorted(self._policies))
        return AuditReport(tuple(workloads), tuple(objects), policies, self._coverage)

    def _audited(self, case: Case) -> AuditedObject:
        groups = self._groups.get(case.subject.namespace, ())
        return AuditedObject(case.subject, self._outcome(case), self._violations(case), groups)

    def _violations(self, holder: Case | Subject) -> tuple[Violation, ...]:
        return tuple(sorted(self._rows.get(holder, {}).values(), key=_order))

    def _outcome(self, case: Case) -> Outcome:
        by_code: defaultdict[ReasonCode, list[str]] = defaultdict(list)
        for reason, code in self._undecided.get(case, {}).items():
            by_code[code].append(reason)
        outcome = case.outcome
        for code, reasons in by_code.items():
            if outcome.status in ("denied", "unchecked"):
                # An outcome has one code. An exception for that one must not hide another.
                gap = Gap(_joined(reasons), code, case.subject.namespace or None)
                self.cover(Coverage(gaps=(gap,)))
            else:
                outcome = replace(
                    outcome, status="unchecked", reason=_joined(reasons), reason_code=code
                )
        return outcome


def _whole_input(pack: str, cases: Sequence[Case]) -> Subject:
    namespaces = {case.subject.namespace for case in cases} - {""}
    return Subject(namespaces.pop() if len(namespaces) == 1 else "", "Stack", pack)


def _order(row: Violation) -> tuple[int, str, str, str, str]:
    return -_STRICTNESS[row.enforcement_level], row.pack, row.policy, row.path or "", row.message


def _joined(reasons: Sequence[str]) -> str:
    more = len(reasons) - _MOST_REASONS
    return " ".join(reasons[:_MOST_REASONS]) + (f" And {more} more like that." if more > 0 else "")
