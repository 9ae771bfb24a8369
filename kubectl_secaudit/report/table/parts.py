"""Pieces that every report's table is built from."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence, Sized

from kubectl_secaudit.model.report import Checked
from kubectl_secaudit.model.results import Outcome, Subject
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.text import count, grouped, some_of
from kubectl_secaudit.report.wording import without_pod_name

_MOST_NAMED = 100
_MOST_UNCHECKED_NAMED = 25


def write_subjects(
    page: Page, subjects: Sequence[Subject], outcome: Outcome, noun: str = "workload"
) -> None:
    """The heading of a block that holds for all these subjects."""
    if len(subjects) == 1:
        page.heading(str(subjects[0]))
        return
    page.heading(f"{count(len(subjects), noun)} alike")
    name_all = can_name_all(subjects, outcome)
    for same_kind in grouped(subjects, lambda subject: subject.kind):
        names = [str(each).removeprefix(f"{each.kind} ") for each in same_kind]
        page.names(same_kind[0].kind, names if name_all else some_of(names))
    by_namespace = Counter(each.namespace for each in subjects if each.namespace)
    if not name_all and len(by_namespace) > 1:
        counts = [f"{name} ({number})" for name, number in by_namespace.most_common()]
        page.names("By namespace", some_of(counts))
    page.blank()


def can_name_all(alike: Sized, outcome: Outcome) -> bool:
    """Whether to name them all. For unchecked objects the cause matters more than the names."""
    return len(alike) <= (_MOST_UNCHECKED_NAMED if outcome.status == "unchecked" else _MOST_NAMED)


def failure_key(outcome: Outcome) -> Hashable:
    """Equal for outcomes that `write_failure` shows in the same words."""
    return outcome.status, without_pod_name(outcome.reason or ""), outcome.reason_code


def write_failure(page: Page, outcome: Outcome) -> None:
    """Why a pod is denied or unchecked; nothing for any other."""
    if outcome.has_failed:
        code = f" [{outcome.reason_code}]" if outcome.reason_code else ""
        reason = without_pod_name(outcome.reason or "")
        page.paragraph(f"{outcome.status.capitalize()}: {reason}{code}", hang=2)


def write_failures(page: Page, checked: Iterable[Checked]) -> None:
    """A block for each reason for which some of these are denied or unchecked."""
    failed = (each for each in checked if each.outcome.has_failed)
    for alike in grouped(failed, lambda each: failure_key(each.outcome)):
        write_subjects(page, [each.subject for each in alike], alike[0].outcome)
        write_failure(page, alike[0].outcome)
