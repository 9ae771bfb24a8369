"""Explains a denied pod. The server returns none, so it is rebuilt from the evidence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.chain import Hook, hooks_named
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.submission import Submission, indexed_path
from kubectl_secaudit.apiserver.cel.review import Review
from kubectl_secaudit.apiserver.cel.validating import Decision, ValidatingPolicy
from kubectl_secaudit.apiserver.pod_fields import fields_within
from kubectl_secaudit.apiserver.podsecurity.evaluate import failed_checks
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.blame.gates import gate_evidence
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.diff.compare import Change
from kubectl_secaudit.diff.step import step_changes
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.field_path import Path, descendants, overlap, remove_at, shape, value_at
from kubectl_secaudit.model.objects import Json, clone, containers_of, dig, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode

_NOT_A_SIDECAR = "without restartPolicy=Always"
# Validating a template does not cover what its controller then puts here.
_FROM_CONTROLLER = ("metadata.", "spec.hostname", "spec.subdomain")
_QUOTA_DEMAND = re.compile(r"(?:(limits|requests)\.)?([\w-]+) for: ")


@dataclass(frozen=True, slots=True)
class Denial:
    changes: list[RatedChange]
    inner_changes: list[RatedChange]
    # Whether the pod would have passed if no mutator had changed it. None if that is not known.
    template_passes: bool | None
    # The denied pod, if every mutator was observed.
    pod: Json | None = None
    notes: tuple[str, ...] = ()
    # A sharper status, code or reason than the server's, to replace the step's failure.
    failure: Failure | None = None


def explain_denial(blame: Blame, failure: Failure) -> Denial:
    """Explain a failure that is a denial, or a full quota that may turn out to be one."""
    submission = blame.submission
    if failure.code == ReasonCode.QUOTA_FULL:
        return Denial([], [], template_passes=None)
    if failure.is_missing_object and failure.name in submission.submitted["spec"].values():
        return Denial([], [], template_passes=False)  # No webhook got to see it.
    record = blame.best_record()
    is_whole = blame.is_fully_observed()
    pod = clone(record.final_pod if record else submission.expected)
    for path in _dropped_by_gates(blame.view, submission):
        remove_at(pod, path)
    if not is_whole:
        for path in _missed_by_validation(submission):
            remove_at(pod, path)
    changes, inner = step_changes(blame, pod)
    changes = _with_causes_marked(changes, pod, submission, failure)
    by_gate = any(c.caused_denial and c.source.type == "feature-gate" for c in changes)
    is_gate_at_fault = by_gate and failure.code == ReasonCode.INVALID
    passes = False if is_gate_at_fault else _template_passes(blame, failure)
    if is_whole:
        return Denial(changes, inner, passes, pod)
    reasons = (
        record.unobserved.values() if record else ["Replay or --audit-log can rebuild it all."]
    )
    note = " ".join(["Only a part of the denied pod could be rebuilt.", *reasons])
    return Denial(changes, inner, passes, notes=(note,))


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


def _with_causes_marked(
    changes: list[RatedChange], pod: Json, submission: Submission, failure: Failure
) -> list[RatedChange]:
    """Mark the changes that the server's complaint is about, and name the checks that they fail."""
    level, _, version = failure.name.partition(":")
    failed = failed_checks(pod, level, version) if failure.code == ReasonCode.POD_SECURITY else []
    invalid = [_locate(pod, cause.get("field", "")) for cause in submission.request.causes]
    invalid += _missed_by_validation(submission)

    def marked(change: RatedChange) -> RatedChange:
        path = change.path
        checks = {f.check for f in failed if any(overlap(path, at) for at in (f.path, *f.related))}
        if checks:
            names = ", ".join(sorted(checks))
            change = change.with_sentence(f"It fails the {level} checks {names}.")
        is_named = any(at and overlap(path, at) for at in invalid) or change.after == failure.name
        return replace(change, caused_denial=bool(checks) or is_named)

    return [change if change.severity == "info" else marked(change) for change in changes]


def _template_passes(blame: Blame, failure: Failure) -> bool | None:
    """Put the expected pod to whatever denied the real one. None where that cannot be done."""
    submission = blame.submission
    if failure.code == ReasonCode.POD_SECURITY:
        level, _, version = failure.name.partition(":")
        return not failed_checks(submission.expected, level, version)
    if blame.is_unchanged():
        return False
    if failure.is_missing_object:
        return True
    if failure.code == ReasonCode.INVALID:
        fields = (cause.get("field", "") for cause in submission.request.causes)
        is_about_template = not any(name.startswith(_FROM_CONTROLLER) for name in fields)
        return True if submission.was_stored and is_about_template else None
    if failure.code == ReasonCode.QUOTA_DENIED:
        return _meets_quota(submission.expected, failure.reason)
    if failure.code not in (ReasonCode.WEBHOOK_DENIED, ReasonCode.POLICY_DENIED):
        return None
    answers = {_accepts(blame, hook) for hook in hooks_named(blame.view, failure.name)}
    return answers.pop() if len(answers) == 1 else None


def _meets_quota(pod: Json, server_message: str) -> bool | None:
    """Whether the template's own containers set all that the quota says is missing."""
    demands = _QUOTA_DEMAND.findall(server_message)
    if not demands:
        return None
    return all(
        dig(container, "resources", section or "requests", resource)
        for section, resource in demands
        for _, container in containers_of(pod["spec"])
    )


def _accepts(blame: Blame, hook: Hook) -> bool | None:
    caller, obj = blame.caller, blame.submission.before_mutators
    try:
        if not hook.selects_object(labels_of(obj)):
            return True
        if hook.type == "webhook":
            return not caller.conditions_hold(hook, obj) or caller.ask(hook, obj).allowed
        policy = ValidatingPolicy({"metadata": {"name": hook.name}, "spec": hook.spec})
        namespace = blame.view.find("Namespace", blame.submission.request.namespace)
        review = Review(obj, caller.admission_request(obj), namespace)
        decisions = {policy.judge(review, params).outcome for params in caller.parameters(hook)}
    except SecauditError:
        return None
    if Decision.FAILED in decisions:
        return False
    return None if Decision.ERROR in decisions or not decisions else True
