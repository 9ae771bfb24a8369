"""The table of `diff`. Workloads with the same result share one block; clean ones have none."""

from kubectl_secaudit.model.details import ChangeDetail, DiffDetail
from kubectl_secaudit.model.finding import typed
from kubectl_secaudit.model.report import Checked, Report
from kubectl_secaudit.report.ranking import Block, minor_blocks, serious_blocks
from kubectl_secaudit.report.table.changes import ChangeWriter
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.table.parts import can_name_all, write_failure, write_subjects
from kubectl_secaudit.report.table.trace import write_traces

_TEMPLATE_SENTENCES = {
    True: "The template alone would have passed: admission's changes got the pod denied.",
    False: "The template alone would be denied too.",
}


def write_serious(page: Page, report: Report) -> None:
    changes = ChangeWriter(page, report.advice)
    for block in serious_blocks(report, lambda workload: _detail(workload).template_passes):
        write_subjects(page, block)
        if block.shows_failure:
            write_failure(page, block.first.outcome)
            if (passes := _detail(block.first).template_passes) is not None:
                page.paragraph(_TEMPLATE_SENTENCES[passes])
        _write_pods(page, block)
        if block.findings and block.shows_failure:
            page.blank()
        changes.write(block.findings)


def write_minor(page: Page, report: Report) -> None:
    changes = ChangeWriter(page)
    for block in minor_blocks(report):
        write_subjects(page, block)
        _write_pods(page, block)
        changes.write(block.findings)


def write_extras(page: Page, report: Report) -> None:
    write_traces(page, report)
    for workload in report.checked:
        if (pod := _detail(workload).admitted_pod) is not None:
            page.heading(f"Admitted pod of {workload.subject}")
            page.yaml(pod)


def _detail(workload: Checked) -> DiffDetail:
    return typed(workload.detail, DiffDetail)


def _write_pods(page: Page, block: Block) -> None:
    """With --running, name the pods that have the changes."""
    changes = (typed(f.detail, ChangeDetail) for member in block.members for f in member.findings)
    if names := sorted({pod for change in changes for pod in change.pods}):
        shown = names if can_name_all(page, len(names), block) else page.some_of(names)
        page.names("In pods", shown)
