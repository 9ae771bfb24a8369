"""A review as the plain data of `-o json` and `-o yaml`. Scripts rely on every name here."""

from kubectl_secaudit.model.changes import (
    Advice,
    Change,
    DiffReport,
    NamespaceProbe,
    ProbeReport,
    WorkloadDiff,
)
from kubectl_secaudit.model.conflicts import Conflict, Fix, SELinuxReport
from kubectl_secaudit.model.exceptions import API_VERSION, Entry
from kubectl_secaudit.model.findings import Report
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.results import Outcome, Source, Subject
from kubectl_secaudit.model.review import Excepted, Review
from kubectl_secaudit.model.violations import AuditedObject, Violation
from kubectl_secaudit.report.summary import counts_of


def document_of(review: Review) -> Json:
    report, coverage = review.report, review.report.coverage
    return {
        "apiVersion": API_VERSION,
        "kind": type(report).__name__,
        "summary": counts_of(review),
        **_body(report),
        "notes": list(coverage.notes),
        "gaps": [
            {"namespace": gap.namespace, "reason": gap.reason, "reasonCode": gap.reason_code}
            for gap in coverage.gaps
        ],
        "withoutTemplate": [_subject(subject) for subject in coverage.without_template],
        "exceptions": {
            "excepted": [_excepted(each) for each in review.excepted],
            "expired": [_entry(entry) for entry in review.expired],
            "unused": [_entry(entry) for entry in review.unused],
            "overruled": [_entry(entry) for entry in review.overruled],
        },
    }


def _body(report: Report) -> Json:
    if isinstance(report, DiffReport):
        return {
            "workloads": [_workload_diff(workload) for workload in report.workloads],
            "advice": [_advice(advice) for advice in report.advice],
        }
    if isinstance(report, ProbeReport):
        return {
            "namespaces": [_namespace_probe(namespace) for namespace in report.namespaces],
            "advice": [_advice(advice) for advice in report.advice],
        }
    if isinstance(report, SELinuxReport):
        return {
            "selinuxMount": report.selinux_mount,
            "nodeSELinux": report.node_selinux,
            "conflicts": [_conflict(conflict) for conflict in report.conflicts],
            "workloads": [_subject(w.subject) | _outcome(w.outcome) for w in report.workloads],
        }
    return {
        "workloads": [_audited(workload) for workload in report.workloads],
        "objects": [_audited(obj) for obj in report.objects],
    }


def reference(subject: Subject) -> str:
    """`namespace/Kind/name`, or `Kind/name` for what has no namespace."""
    return f"{subject.namespace}/{subject.kind}/{subject.name}".removeprefix("/")


def _subject(subject: Subject) -> Json:
    return {
        "apiVersion": subject.api_version,
        "kind": subject.kind,
        "namespace": subject.namespace,
        "name": subject.name,
    }


def _outcome(outcome: Outcome) -> Json:
    return {
        "status": outcome.status,
        "reason": outcome.reason,
        "reasonCode": outcome.reason_code,
        "standIns": [
            {"kind": each.kind, "name": each.name, "replacement": each.replacement}
            for each in outcome.stand_ins
        ],
        "notes": list(outcome.notes),
    }


def _source(source: Source | None) -> Json | None:
    if source is None:
        return None
    return {
        "type": source.type,
        "name": source.name,
        "evidence": source.evidence,
        "candidates": list(source.candidates),
        "reasons": list(source.reasons),
    }


def _change(change: Change) -> Json:
    return {
        "path": change.path,
        "op": change.op,
        "before": change.before,
        "after": change.after,
        "severity": change.severity,
        "message": change.message,
        "source": _source(change.source),
        "addedBy": _source(change.added_by),
        "pods": list(change.pods),
        "causedRefusal": change.caused_refusal,
    }


def _workload_diff(workload: WorkloadDiff) -> Json:
    pod = {} if workload.admitted_pod is None else {"admittedPod": workload.admitted_pod}
    return {
        **_subject(workload.subject),
        **_outcome(workload.outcome),
        "templatePasses": workload.template_passes,
        "changes": [_change(change) for change in workload.changes],
        **pod,
    }


def _advice(advice: Advice) -> Json:
    return {
        "source": _source(advice.source),
        "diagnosis": advice.diagnosis,
        "fitsBuildBefore": advice.fits_build_before,
        "fieldsAtRisk": list(advice.fields_at_risk),
        "fix": advice.fix,
        "exclusion": advice.exclusion,
    }


def _namespace_probe(probe: NamespaceProbe) -> Json:
    return {
        "name": probe.name,
        **_outcome(probe.outcome),
        "lost": [_change(change) for change in probe.lost],
        "untested": [{"path": each.path, "reason": each.reason} for each in probe.untested],
        "kept": probe.kept,
        "unmetWebhooks": list(probe.unmet_webhooks),
    }


def _conflict(conflict: Conflict) -> Json:
    return {
        "type": conflict.type,
        "severity": conflict.severity,
        "confidence": conflict.confidence,
        "when": conflict.when,
        "needsSameNode": conflict.needs_same_node,
        "volume": {"id": conflict.volume.id, "claims": list(conflict.volume.claims)},
        "groups": [
            {
                "label": group.label,
                "changePolicy": group.change_policy,
                "pods": list(group.pods),
                "workloads": [reference(subject) for subject in group.workloads],
            }
            for group in conflict.groups
        ],
        "pairs": [list(pair) for pair in conflict.pairs],
        "message": conflict.full_message,
        "fix": _fix(conflict.fix) if conflict.fix else None,
        "noFixReason": conflict.no_fix_reason,
    }


def _fix(fix: Fix) -> Json:
    return {
        "summary": fix.summary,
        "patches": [_subject(p.target) | {"type": p.type, "patch": p.patch} for p in fix.patches],
        "edits": [_subject(e.target) | {"instruction": e.instruction} for e in fix.edits],
        "cautions": list(fix.cautions),
    }


def _audited(audited: AuditedObject) -> Json:
    return {
        **_subject(audited.subject),
        **_outcome(audited.outcome),
        "policyGroups": list(audited.groups),
        "violations": [_violation(violation) for violation in audited.violations],
    }


def _violation(violation: Violation) -> Json:
    return {
        "pack": violation.pack,
        "policy": violation.policy,
        "enforcementLevel": violation.enforcement_level,
        "path": violation.path,
        "message": violation.message,
        "introducedBy": _source(violation.introduced_by),
        "policyGroups": list(violation.groups),
    }


def _excepted(excepted: Excepted) -> Json:
    finding = excepted.finding
    return {
        "workloads": [reference(subject) for subject in finding.subjects],
        "policy": finding.rule,
        "path": finding.path,
        "reasonCode": finding.reason_code,
        "message": finding.message,
        "entries": [_entry(entry) for entry in excepted.entries],
    }


def _entry(entry: Entry) -> Json:
    return {
        "file": entry.file,
        "line": entry.line,
        "match": dict(entry.globs),
        "reason": entry.reason,
        "expires": entry.expires.isoformat() if entry.expires else None,
    }
