"""The table of `probe`. Namespaces that lose the same fields share one block."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.details import ProbeDetail
from kubectl_secaudit.model.finding import typed
from kubectl_secaudit.model.report import Checked, Report
from kubectl_secaudit.report.table.changes import ChangeWriter, changes_key
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.table.parts import failure_key, write_failure, write_subjects
from kubectl_secaudit.report.text import grouped, some_of

_UNTESTED_NAMED_FOR_A_REASON = 3


def write(page: Page, report: Report) -> None:
    changes = ChangeWriter(page, report.advice)
    for alike in grouped(report.checked, _block_key):
        first = alike[0]
        write_subjects(page, [probe.subject for probe in alike], first.outcome, "namespace")
        write_failure(page, first.outcome)
        if not first.standing and not first.outcome.has_failed:
            page.paragraph("No loss to report.")
        changes.write(first.standing, denied=first.outcome.status == "denied", sent_as="SENT")
    probed = [probe for probe in report.checked if probe.outcome.status != "unchecked"]
    _write_untested(page, report.checked, len(probed))
    _write_unmet_webhooks(page, report.checked, len(probed))


def _detail(probe: Checked) -> ProbeDetail:
    return typed(probe.detail, ProbeDetail)


def _block_key(probe: Checked) -> Hashable:
    return failure_key(probe.outcome), changes_key(probe.standing)


def _write_untested(page: Page, probes: Sequence[Checked], probed: int) -> None:
    """Each reason once for the run, with its shortest paths as examples."""
    untested = [
        (probe.subject.name, field) for probe in probes for field in _detail(probe).untested
    ]
    if untested:
        page.heading("Untested fields")
    for same_reason in grouped(untested, lambda pair: pair[1].reason):
        paths = sorted(
            dict.fromkeys(field_path.render(field.path) for _, field in same_reason), key=len
        )
        reason = same_reason[0][1].reason.rstrip(".")
        page.names(reason, some_of(paths, _UNTESTED_NAMED_FOR_A_REASON))
        _write_where(page, list(dict.fromkeys(name for name, _ in same_reason)), probed)


def _write_unmet_webhooks(page: Page, probes: Sequence[Checked], probed: int) -> None:
    unmet = [probe for probe in probes if _detail(probe).unmet_webhooks]
    if not unmet:
        return
    page.heading("Webhooks whose selectors the probe did not meet")
    for alike in grouped(unmet, lambda probe: _detail(probe).unmet_webhooks):
        page.names("Not asked", _detail(alike[0]).unmet_webhooks)
        _write_where(page, [probe.subject.name for probe in alike], probed)
    page.paragraph("Use --label or --annotation to meet one that selects pods.")


def _write_where(page: Page, namespaces: Sequence[str], probed: int) -> None:
    if len(namespaces) < probed:
        page.names("In", some_of(namespaces), indent=4)
