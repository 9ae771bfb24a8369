"""The table of `probe`. Namespaces that lose the same fields share one block."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.details import ProbeDetail
from kubectl_secaudit.model.finding import typed
from kubectl_secaudit.model.phrases import count
from kubectl_secaudit.model.report import Checked, Report
from kubectl_secaudit.report.ranking import Block, Member, failure_key, finding_key, worst_first
from kubectl_secaudit.report.table.changes import ChangeWriter
from kubectl_secaudit.report.table.page import Page
from kubectl_secaudit.report.table.parts import write_failure, write_subjects
from kubectl_secaudit.report.text import grouped


def write(page: Page, report: Report) -> None:
    changes = ChangeWriter(page, report.advice)
    alike = grouped((Member(each, each.standing) for each in report.checked), _block_key)
    for block in worst_first(Block(members, shows_failure=True) for members in alike):
        write_subjects(page, block, "namespace")
        write_failure(page, block.first.outcome)
        if not block.findings and not block.first.outcome.has_failed:
            page.paragraph("No loss to report.")
        changes.write(block.findings, sent_as="SENT")
    probed = [probe for probe in report.checked if probe.outcome.status != "unchecked"]
    _write_unmet_webhooks(page, report.checked, len(probed))
    _write_untested(page, report.checked, len(probed))


def _detail(probe: Checked) -> ProbeDetail:
    return typed(probe.detail, ProbeDetail)


def _block_key(member: Member) -> Hashable:
    return failure_key(member.checked.outcome), tuple(map(finding_key, member.findings))


def _write_untested(page: Page, probes: Sequence[Checked], probed: int) -> None:
    """One line, or on a wide page each reason once for the run, with all its fields."""
    untested = [
        (probe.subject.name, field) for probe in probes for field in _detail(probe).untested
    ]
    if not untested:
        return
    if not page.is_wide:
        fields = count(len({field.path for _, field in untested}), "field")
        page.blank()
        page.paragraph(f"Untested: {fields} could not be tried (-o wide says which, and why).", 0)
        return
    page.heading("Untested fields")
    for same_reason in grouped(untested, lambda pair: pair[1].reason):
        paths = dict.fromkeys(field_path.render(field.path) for _, field in same_reason)
        page.paragraph(same_reason[0][1].reason, hang=2)
        page.names("Fields", sorted(paths), indent=4)
        _write_where(page, list(dict.fromkeys(name for name, _ in same_reason)), probed)


def _write_unmet_webhooks(page: Page, probes: Sequence[Checked], probed: int) -> None:
    unmet = [probe for probe in probes if _detail(probe).unmet_webhooks]
    if not unmet:
        return
    page.heading("Webhooks whose selectors the probe did not meet")
    for alike in grouped(unmet, lambda probe: _detail(probe).unmet_webhooks):
        page.names("Not tried", _detail(alike[0]).unmet_webhooks)
        _write_where(page, [probe.subject.name for probe in alike], probed)
    page.paragraph("Use --label or --annotation to meet one that selects pods.")


def _write_where(page: Page, namespaces: Sequence[str], probed: int) -> None:
    if len(namespaces) < probed:
        page.names("In", page.some_of(namespaces), indent=4)
