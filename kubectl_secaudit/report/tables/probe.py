"""The table of `probe`. Namespaces with equal results share one block."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model.changes import NamespaceProbe, ProbeReport, Untested
from kubectl_secaudit.report.tables.changes import ChangeWriter, likeness
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.tables.parts import grouped, is_refused, write_refusal
from kubectl_secaudit.report.text import count


def write(page: Page, report: ProbeReport) -> None:
    changes = ChangeWriter(page, report.advice)
    for alike in grouped(report.namespaces, _likeness):
        first = alike[0]
        if len(alike) == 1:
            page.heading(f"Namespace {first.name}")
        else:
            page.heading(f"{len(alike)} namespaces alike")
            page.names("Namespaces", (probe.name for probe in alike))
            page.blank()
        write_refusal(page, first.outcome)
        if not first.lost and not is_refused(first.outcome):
            page.paragraph(f"{count(first.kept, 'field')} came back as sent.")
        changes.write(first.lost, sent_as="SENT")
        _write_untested(page, first.untested)
        if first.unmet_webhooks:
            page.blank()
            page.names("Webhooks whose selectors the probe did not meet", first.unmet_webhooks)
            page.paragraph("Use --label or --annotation to opt in to one.")


def _likeness(probe: NamespaceProbe) -> Hashable:
    refusal = (probe.outcome.status, probe.outcome.reason, probe.outcome.reason_code)
    return refusal, likeness(probe.lost), probe.untested, probe.kept, probe.unmet_webhooks


def _write_untested(page: Page, untested: Sequence[Untested]) -> None:
    if not untested:
        return
    page.blank()
    page.paragraph(f"{count(len(untested), 'field')} untested:")
    for same_reason in grouped(untested, lambda field: field.reason):
        reason = same_reason[0].reason.rstrip(".")
        page.names(reason, (field.path for field in same_reason), indent=4)
