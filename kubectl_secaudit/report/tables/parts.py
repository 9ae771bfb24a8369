"""Pieces that every report's table is built from."""

from collections import Counter
from collections.abc import Hashable, Sequence, Sized

from kubectl_secaudit.model.results import Outcome, Subject
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.text import count
from kubectl_secaudit.report.wording import without_refused_name

_MOST_NAMED = 100
_MOST_UNCHECKED_NAMED = 25


def some_of(names: Sequence[object], most: int = 8) -> list[str]:
    """The first few, for a list that is not itself the finding."""
    shown = [str(name) for name in names[:most]]
    more = len(names) - len(shown)
    return [*shown, f"and {more} more (see -o json)"] if more else shown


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
        names = [f"{each.namespace}/{each.name}".removeprefix("/") for each in same_kind]
        page.names(same_kind[0].kind, names if name_all else some_of(names))
    by_namespace = Counter(each.namespace for each in subjects if each.namespace)
    if not name_all and len(by_namespace) > 1:
        counts = [f"{name} ({number})" for name, number in by_namespace.most_common()]
        page.names("By namespace", some_of(counts))
    page.blank()


def can_name_all(alike: Sized, outcome: Outcome) -> bool:
    """Who has a finding is worth a screenful. Of those left unchecked, the cause matters more."""
    return len(alike) <= (_MOST_UNCHECKED_NAMED if outcome.status == "unchecked" else _MOST_NAMED)


def is_refused(outcome: Outcome) -> bool:
    return outcome.status in ("denied", "unchecked")


def refusal_likeness(outcome: Outcome) -> Hashable:
    """Equal for outcomes that `write_refusal` shows alike."""
    return outcome.status, without_refused_name(outcome.reason or ""), outcome.reason_code


def write_refusal(page: Page, outcome: Outcome) -> None:
    """Why a pod is denied or unchecked; nothing for any other."""
    if is_refused(outcome):
        code = f" [{outcome.reason_code}]" if outcome.reason_code else ""
        reason = without_refused_name(outcome.reason or "")
        page.paragraph(f"{outcome.status.capitalize()}: {reason}{code}", hang=2)
