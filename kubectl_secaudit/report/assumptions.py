"""What makes a run approximate, in the forms that the formats show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubectl_secaudit.model.checks import APPROXIMATE
from kubectl_secaudit.model.finding import Finding
from kubectl_secaudit.model.phrases import count
from kubectl_secaudit.model.report import Report
from kubectl_secaudit.model.results import Assumption, StandIn, Subject
from kubectl_secaudit.report.text import grouped, some_of

_MOST_GROUPS_OF_A_CODE = 10
_MOST_STAND_INS_NAMED = 25

_Use = tuple[Assumption, Subject]


class AssumptionGroup(NamedTuple):
    """One assumption, and every object whose result rests on it."""

    code: str
    message: str
    subjects: list[Subject]

    def __str__(self) -> str:
        names = ", ".join(some_of(self.subjects))
        return f"{_sentence(self.code, self.message)} For: {names}."


def assumption_groups(report: Report, *, every: bool = False) -> Iterator[AssumptionGroup]:
    """Each assumption once, the commonest first within each code.

    A message may name its workload, so each code has only so many, unless `every` is set.
    """
    uses = ((a, each.subject) for each in report.checked for a in each.outcome.assumptions)
    for same_code in grouped(uses, lambda use: use[0].code):
        groups = sorted(grouped(same_code, _group_key), key=len, reverse=True)
        most = len(groups) if every else _MOST_GROUPS_OF_A_CODE
        for group in groups[:most]:
            yield _group(group, _message(group))
        if rest := groups[most:]:
            message = f"{count(len(rest), 'more assumption')} of this kind (see -o json)."
            yield _group([use for group in rest for use in group], message)


def _group_key(use: _Use) -> tuple[str, str | None]:
    stand_in = use[0].stand_in
    return (stand_in.kind, stand_in.replacement) if stand_in else (use[0].message, None)


def _group(uses: Sequence[_Use], message: str) -> AssumptionGroup:
    subjects = list(dict.fromkeys(subject for _, subject in uses))
    return AssumptionGroup(str(uses[0][0].code), message, subjects)


def _message(uses: Sequence[_Use]) -> str:
    stand_ins = list(dict.fromkeys(each.stand_in for each, _ in uses if each.stand_in))
    if len(stand_ins) <= 1:
        return uses[0][0].message
    sentence = StandIn.sentence(*stand_ins[:_MOST_STAND_INS_NAMED])
    if more := len(stand_ins[_MOST_STAND_INS_NAMED:]):
        return f"{sentence} The same holds for {more} more."
    return sentence


def _sentence(code: str, message: str) -> str:
    return f"Approximate ({code}): {message}"


def approximate_findings(report: Report) -> Iterator[Finding]:
    """A finding for each approximate object. With --strict, also for all that was left out."""
    for each in report.checked:
        if assumptions := each.outcome.assumptions:
            yield _finding(
                " ".join(_sentence(a.code, a.message) for a in assumptions), each.subject
            )
    if report.strict:
        for subject in report.coverage.without_template:
            yield _finding("Not checked: it may make pods, but has no pod template.", subject)
        yield from map(_finding, report.coverage.left_out)


def _finding(message: str, *subjects: Subject) -> Finding:
    return Finding(APPROXIMATE, "high", subjects, message)
