"""Explains a refused pod. The server returns none, so it is rebuilt from the evidence."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.counterfactual import template_passes
from kubectl_secaudit.admission.podsecurity import failed_checks
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.admission.unknown import indexed_spelling
from kubectl_secaudit.apiserver.pod_fields import fields_within
from kubectl_secaudit.diff.blame.investigation import Investigation, Tools
from kubectl_secaudit.diff.compare import Difference
from kubectl_secaudit.diff.explain import Explanation, explain
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.field_path import (
    Path,
    descendants,
    overlap,
    parse,
    remove_at,
    shape,
    value_at,
)
from kubectl_secaudit.model.objects import Json, clone
from kubectl_secaudit.model.reason_codes import ReasonCode

_NOT_A_SIDECAR = "without restartPolicy=Always"
_PARTIAL = "The refused pod is rebuilt only in part."


def explain_denial(tools: Tools, investigation: Investigation) -> Explanation:
    submission = investigation.submission
    refusal = submission.attempt.refusal
    assert refusal
    if refusal.is_missing_object and refusal.name in submission.written["spec"].values():
        return Explanation([], None, template_passes=False)  # No webhook got to see it.
    trail = investigation.best_trail()
    is_whole = investigation.is_fully_heard()
    pod = clone(trail.last_pod if trail else submission.expected)
    for path in _dropped_by_gates(tools, submission):
        remove_at(pod, path)
    for path in () if is_whole else _missed_by_validation(submission):
        remove_at(pod, path)
    changes = _with_causes_marked(explain(tools, investigation, pod), pod, submission, refusal)
    if refusal.code == ReasonCode.INVALID and any(_is_gate_at_fault(change) for change in changes):
        passes: bool | None = False
    else:
        passes = template_passes(tools, investigation, refusal)
    if is_whole:
        return Explanation(changes, pod, passes)
    reasons = trail.unheard.values() if trail else ("Replay or --audit-log can rebuild it whole.",)
    return Explanation(changes, None, passes, (" ".join((_PARTIAL, *reasons)),))


def _is_gate_at_fault(change: Change) -> bool:
    return change.caused_refusal and change.source.type == "feature-gate"


def _dropped_by_gates(tools: Tools, submission: Submission) -> list[Path]:
    losses = (
        Difference(path, "removed", value_at(submission.expected, path))
        for path, field in fields_within(submission.expected)
        if field.gate
    )
    return [loss.path for loss in losses if tools.gates.verdict(submission, loss).gate]


def _missed_by_validation(submission: Submission) -> Iterator[Path]:
    """Fields that were sent, and that the server's complaint shows to be gone."""
    sent = submission.expected
    for cause in submission.attempt.causes:
        path = _locate(sent, cause.get("field", ""))
        if not path:
            continue
        value, message = value_at(sent, path), cause.get("message", "")
        if _NOT_A_SIDECAR in message and value_at(sent, (*path[:3], "restartPolicy")) == "Always":
            yield (*path[:3], "restartPolicy")
        elif "must specify" in message and isinstance(value, dict):
            # Only a recent field: an injected container can bring a broken probe of its own.
            inside = (at for at, _ in fields_within(value, path) if len(at) == len(path) + 1)
            yield from (at for at in inside if at[-1] != "terminationGracePeriodSeconds")


def _locate(pod: Json, field: str) -> Path | None:
    """The path that a validation error names, unless an injection may have shifted its index."""
    wanted = re.sub(r"\[\d+\]", "[]", field)
    alike = [path for path, _ in descendants(pod) if shape(path) == wanted]
    exact = [path for path in alike if indexed_spelling(pod, path) == field]
    found = exact or alike
    return found[0] if len(found) == 1 else None


def _with_causes_marked(
    changes: list[Change], pod: Json, submission: Submission, refusal: Refusal
) -> list[Change]:
    """Mark the changes that the server's complaint is about, and name the checks that they fail."""
    level, _, version = refusal.name.partition(":")
    failures = failed_checks(pod, level, version) if refusal.code == ReasonCode.POD_SECURITY else []
    invalid = [_locate(pod, cause.get("field", "")) for cause in submission.attempt.causes]
    invalid += _missed_by_validation(submission)

    def marked(change: Change) -> Change:
        path = parse(change.path)
        checks = {
            f.check for f in failures if any(overlap(path, at) for at in (f.path, *f.related))
        }
        if checks:
            message = f"{change.message} It fails the {level} checks {', '.join(sorted(checks))}."
            return replace(change, message=message, caused_refusal=True)
        is_named = any(at and overlap(path, at) for at in invalid)
        return replace(change, caused_refusal=is_named or change.after == refusal.name)

    return [change if change.severity == "info" else marked(change) for change in changes]
