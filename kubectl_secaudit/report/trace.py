"""`diff --trace`: each workload's admission steps, as the table and Markdown show them."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.details import DiffDetail, TraceEntry
from kubectl_secaudit.model.report import Report
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.report.text import grouped

NO_STEPS = "No admission step was recorded."


class TraceStep(NamedTuple):
    # Its place in its request, from 1.
    number: int
    outcome: str
    # What it is, such as "mutating webhook".
    role: str
    name: str
    # Its configuration or binding, and its round.
    remark: str
    why: str | None
    paths: list[str]


class TraceRequest(NamedTuple):
    title: str
    steps: list[TraceStep]


def traces_of(report: Report) -> Iterator[tuple[list[Subject], list[TraceRequest]]]:
    """Each distinct trace, with the workloads that have it. There is none without --trace."""
    traced = (
        (each.subject, each.detail.trace)
        for each in report.checked
        if isinstance(each.detail, DiffDetail) and each.detail.trace is not None
    )
    for alike in grouped(traced, lambda pair: pair[1]):
        yield [subject for subject, _ in alike], _requests(alike[0][1])


def _requests(trace: Sequence[TraceEntry]) -> list[TraceRequest]:
    return [
        TraceRequest(title, [_step(number, entry) for number, entry in enumerate(entries, 1)])
        for title, entries in groupby(trace, _request_title)
    ]


def _request_title(entry: TraceEntry) -> str:
    title = f"{entry.operation} {entry.kind}"
    return f"{title} {entry.pod}" if entry.pod else title


def _step(number: int, entry: TraceEntry) -> TraceStep:
    remarks = []
    if entry.configuration:
        noun = "configuration" if entry.type == "webhook" else "binding"
        remarks.append(f"{noun} {entry.configuration}")
    if entry.round > 1:
        remarks.append(f"round {entry.round}")
    return TraceStep(
        number,
        entry.outcome.replace("-", " "),
        _role(entry),
        entry.name,
        f"({', '.join(remarks)})" if remarks else "",
        entry.why,
        [field_path.render(path) for path in entry.paths],
    )


def _role(entry: TraceEntry) -> str:
    if entry.type == "builtin":
        return "built-in"
    noun = "webhook" if entry.type == "webhook" else "policy"
    return f"{'mutating' if entry.is_mutating else 'validating'} {noun}"
