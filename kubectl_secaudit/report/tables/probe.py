"""The table of `probe`. Namespaces that lose the same fields share one block."""

from collections.abc import Hashable, Sequence

from kubectl_secaudit.model.changes import NamespaceProbe, ProbeReport
from kubectl_secaudit.report.grouping import grouped
from kubectl_secaudit.report.tables.changes import ChangeWriter, likeness
from kubectl_secaudit.report.tables.page import Page
from kubectl_secaudit.report.tables.parts import (
    can_name_all,
    is_refused,
    refusal_likeness,
    some_of,
    write_refusal,
)

_UNTESTED_NAMED_FOR_A_REASON = 3


def write(page: Page, report: ProbeReport) -> None:
    changes = ChangeWriter(page, report.advice)
    for alike in grouped(report.namespaces, _likeness):
        first = alike[0]
        if len(alike) == 1:
            page.heading(f"Namespace {first.name}")
        else:
            page.heading(f"{len(alike)} namespaces alike")
            names = [probe.name for probe in alike]
            page.names(
                "Namespaces", names if can_name_all(names, first.outcome) else some_of(names)
            )
            page.blank()
        write_refusal(page, first.outcome)
        if not first.lost and not is_refused(first.outcome):
            page.paragraph("No loss to report.")
        changes.write(first.lost, denied=first.outcome.status == "denied", sent_as="SENT")
    probed = [probe for probe in report.namespaces if probe.outcome.status != "unchecked"]
    _write_untested(page, report.namespaces, len(probed))
    _write_unmet_webhooks(page, report.namespaces, len(probed))


def _likeness(probe: NamespaceProbe) -> Hashable:
    return refusal_likeness(probe.outcome), likeness(probe.lost)


def _write_untested(page: Page, probes: Sequence[NamespaceProbe], probed: int) -> None:
    """Each reason once for the run, with its shortest paths as examples."""
    untested = [(probe.name, field) for probe in probes for field in probe.untested]
    if untested:
        page.heading("Untested fields")
    for same_reason in grouped(untested, lambda pair: pair[1].reason):
        paths = sorted(dict.fromkeys(field.path for _, field in same_reason), key=len)
        reason = same_reason[0][1].reason.rstrip(".")
        page.names(reason, some_of(paths, _UNTESTED_NAMED_FOR_A_REASON))
        _write_where(page, list(dict.fromkeys(name for name, _ in same_reason)), probed)


def _write_unmet_webhooks(page: Page, probes: Sequence[NamespaceProbe], probed: int) -> None:
    unmet = [probe for probe in probes if probe.unmet_webhooks]
    if not unmet:
        return
    page.heading("Webhooks whose selectors the probe did not meet")
    for alike in grouped(unmet, lambda probe: probe.unmet_webhooks):
        page.names("Not asked", alike[0].unmet_webhooks)
        _write_where(page, [probe.name for probe in alike], probed)
    page.paragraph("Use --label or --annotation to meet one that selects pods.")


def _write_where(page: Page, namespaces: Sequence[str], probed: int) -> None:
    if len(namespaces) < probed:
        page.names("In", some_of(namespaces), indent=4)
