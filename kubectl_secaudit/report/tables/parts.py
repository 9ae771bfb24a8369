"""Pieces that every report's table is built from."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from kubectl_secaudit.model.results import Outcome, Subject
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.text import count

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Items with equal keys together, in the order in which each key first appears."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def some_of(names: Sequence[object], most: int = 8) -> list[str]:
    """The first few, for a list that is not itself the finding."""
    shown = [str(name) for name in names[:most]]
    more = len(names) - len(shown)
    return [*shown, f"and {more} more (see -o json)"] if more else shown


def write_subjects(page: Page, subjects: Sequence[Subject], noun: str = "workload") -> None:
    """The heading of a block that holds for all these subjects, each of them named."""
    if len(subjects) == 1:
        page.heading(str(subjects[0]))
        return
    page.heading(f"{count(len(subjects), noun)} alike")
    for same_kind in grouped(subjects, lambda subject: subject.kind):
        names = (f"{each.namespace}/{each.name}".removeprefix("/") for each in same_kind)
        page.names(same_kind[0].kind, names)
    page.blank()


def is_refused(outcome: Outcome) -> bool:
    return outcome.status in ("denied", "unchecked")


def write_refusal(page: Page, outcome: Outcome) -> None:
    """Why a pod is denied or unchecked; nothing for any other."""
    if is_refused(outcome):
        code = f" [{outcome.reason_code}]" if outcome.reason_code else ""
        page.paragraph(f"{outcome.status.capitalize()}: {outcome.reason or ''}{code}", hang=2)
