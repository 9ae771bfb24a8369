"""The table of `diff`. Workloads that fare alike share one block; clean ones have none."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model.changes import DiffReport, WorkloadDiff
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.tables.changes import ChangeWriter, likeness
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.tables.parts import (
    can_name_all,
    is_refused,
    refusal_likeness,
    some_of,
    write_refusal,
    write_subjects,
)

_TEMPLATE_VERDICTS = {
    True: "The template alone would have passed: admission's changes got the pod refused.",
    False: "The template alone would be refused too.",
}


def write(page: Page, report: DiffReport) -> None:
    changes = ChangeWriter(page, report.advice)
    notable = (each for each in report.workloads if each.changes or is_refused(each.outcome))
    for alike in grouped(notable, _likeness):
        first = alike[0]
        write_subjects(page, [workload.subject for workload in alike], first.outcome)
        write_refusal(page, first.outcome)
        if first.template_passes is not None:
            page.paragraph(_TEMPLATE_VERDICTS[first.template_passes])
        _write_pods(page, alike)
        if first.changes and is_refused(first.outcome):
            page.blank()
        changes.write(first.changes, denied=first.outcome.status == "denied")
    for workload in report.workloads:
        if workload.admitted_pod is not None:
            page.heading(f"Admitted pod of {workload.subject}")
            page.yaml(workload.admitted_pod)


def _likeness(workload: WorkloadDiff) -> Hashable:
    return refusal_likeness(workload.outcome), workload.template_passes, likeness(workload.changes)


def _write_pods(page: Page, alike: Sequence[WorkloadDiff]) -> None:
    """With --running, the pods that have the changes."""
    pods = {pod for workload in alike for change in workload.changes for pod in change.pods}
    if pods:
        names = sorted(pods)
        page.names("In pods", names if can_name_all(names, alike[0].outcome) else some_of(names))
