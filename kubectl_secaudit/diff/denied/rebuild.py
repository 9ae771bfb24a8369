"""Rebuilds a denied pod from the evidence, since the server returns none."""

import re
from collections.abc import Iterator

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.submission import Submission, indexed_path
from kubectl_secaudit.apiserver.pod_fields import fields_within
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.blame.gates import gate_evidence
from kubectl_secaudit.diff.compare import Change
from kubectl_secaudit.model.field_path import Path, descendants, remove_at, shape, value_at
from kubectl_secaudit.model.objects import Json, clone

_NOT_A_SIDECAR = "without restartPolicy=Always"


def rebuilt_pod(blame: Blame) -> Json:
    """The denied pod, or as much of it as was observed."""
    submission, record = blame.submission, blame.best_record()
    pod = clone(record.final_pod if record else submission.expected)
    for path in _dropped_by_gates(blame.view, submission):
        remove_at(pod, path)
    if not blame.is_fully_observed():
        for path in _missed_by_validation(submission):
            remove_at(pod, path)
    return pod


def invalid_paths(pod: Json, submission: Submission) -> list[Path]:
    """The fields that validation complains about."""
    located = (_locate(pod, cause.get("field", "")) for cause in submission.request.causes)
    return [*filter(None, located), *_missed_by_validation(submission)]


def _dropped_by_gates(view: ClusterView, submission: Submission) -> list[Path]:
    removals = (
        Change(path, "removed", value_at(submission.expected, path))
        for path, row in fields_within(submission.expected)
        if row.gate
    )
    return [change.path for change in removals if gate_evidence(view, submission, change).gate]


def _missed_by_validation(submission: Submission) -> Iterator[Path]:
    """Fields that were sent, and that the server's complaint shows to be gone."""
    sent = submission.expected
    for cause in submission.request.causes:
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
    exact = [path for path in alike if indexed_path(pod, path) == field]
    found = exact or alike
    return found[0] if len(found) == 1 else None
