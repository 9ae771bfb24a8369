"""The traces of `diff --trace`. Workloads with the same trace share one block."""

from kubectl_secaudit.model.phrases import count
from kubectl_secaudit.model.report import Report
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.trace import NO_STEPS, TraceStep, traces_of

_INDENT = 4
_LEAD_WIDTH = len("10. not matched  ")


def write_traces(page: Page, report: Report) -> None:
    for subjects, requests in traces_of(report):
        if len(subjects) == 1:
            page.heading(f"Trace of {subjects[0]}")
        else:
            page.heading(f"Trace of {count(len(subjects), 'workload')} with the same steps")
            page.names("For", map(str, subjects))
        if not requests:
            page.paragraph(NO_STEPS)
        for request in requests:
            page.line(request.title)
            for step in request.steps:
                _write_step(page, step)


def _write_step(page: Page, step: TraceStep) -> None:
    lead = f"{step.number}.".ljust(4) + step.outcome
    text = f"{lead.ljust(_LEAD_WIDTH)}{step.role} {step.name} {step.remark}"
    page.paragraph(text.rstrip(), indent=_INDENT, hang=_LEAD_WIDTH)
    below = _INDENT + _LEAD_WIDTH + 2
    if step.why:
        page.paragraph(step.why, indent=below)
    for path in step.paths:
        page.line(path, indent=below)
