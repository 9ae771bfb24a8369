"""The table of `diff`. Workloads with the same result share one block; clean ones have none."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model.details import ChangeDetail, DiffDetail
from kubectl_secaudit.model.finding import typed
from kubectl_secaudit.model.report import Checked, Report
from kubectl_secaudit.report.table.changes import ChangeWriter, changes_key
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.table.parts import (
    can_name_all,
    failure_key,
    write_failure,
    write_subjects,
)
from kubectl_secaudit.report.table.trace import write_traces
from kubectl_secaudit.report.text import grouped, some_of

_TEMPLATE_SENTENCES = {
    True: "The template alone would have passed: admission's changes got the pod denied.",
    False: "The template alone would be denied too.",
}


def write(page: Page, report: Report) -> None:
    changes = ChangeWriter(page, report.advice)
    notable = (each for each in report.checked if each.standing or each.outcome.has_failed)
    for alike in grouped(notable, _block_key):
        first = alike[0]
        write_subjects(page, [workload.subject for workload in alike], first.outcome)
        write_failure(page, first.outcome)
        if (passes := _detail(first).template_passes) is not None:
            page.paragraph(_TEMPLATE_SENTENCES[passes])
        _write_pods(page, alike)
        if first.standing and first.outcome.has_failed:
            page.blank()
        changes.write(first.standing, denied=first.outcome.status == "denied")
    write_traces(page, report)
    for workload in report.checked:
        if (pod := _detail(workload).admitted_pod) is not None:
            page.heading(f"Admitted pod of {workload.subject}")
            page.yaml(pod)


def _detail(workload: Checked) -> DiffDetail:
    return typed(workload.detail, DiffDetail)


def _block_key(workload: Checked) -> Hashable:
    passes = _detail(workload).template_passes
    return failure_key(workload.outcome), passes, changes_key(workload.standing)


def _write_pods(page: Page, alike: Sequence[Checked]) -> None:
    """With --running, name the pods that have the changes."""
    changes = (typed(each.detail, ChangeDetail) for workload in alike for each in workload.standing)
    if names := sorted({pod for change in changes for pod in change.pods}):
        page.names("In pods", names if can_name_all(names, alike[0].outcome) else some_of(names))
