"""Explains a refused pod. The server returns none, so it is rebuilt from the evidence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.blame.investigation import Investigation, Tools
from kubectl_secaudit.admission.compare import Difference
from kubectl_secaudit.admission.explain import explain
from kubectl_secaudit.admission.fields import fields_within
from kubectl_secaudit.admission.mutators import Mutator
from kubectl_secaudit.admission.podsecurity import failed_checks
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.admission.severity import HANDLERS
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.admission.unknown import indexed_spelling
from kubectl_secaudit.cel.review import Review
from kubectl_secaudit.cel.validating import Outcome, ValidatingPolicy
from kubectl_secaudit.model.changes import Change
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.objects import Json, clone, labels_of
from kubectl_secaudit.model.paths import (
    Path,
    descendants,
    overlap,
    parse,
    remove_at,
    shape,
    value_at,
)

_UNION_MEMBERS = frozenset(
    (
        *HANDLERS,
        *("resourceClaimName", "resourceClaimTemplateName"),
        *("configMapKeyRef", "fieldRef", "fileKeyRef", "resourceFieldRef", "secretKeyRef"),
    )
)
_NOT_A_SIDECAR = "without restartPolicy=Always"
_MISSING = "-missing"


@dataclass(frozen=True, slots=True)
class Denial:
    changes: list[Change]
    template_passes: bool | None
    # Only where every mutator was heard.
    pod: Json | None = None
    notes: tuple[str, ...] = ()


def explain_denial(
    tools: Tools, investigation: Investigation, *, is_valid_template: bool
) -> Denial:
    """`is_valid_template` is whether the server has accepted the template in a workload."""
    submission = investigation.submission
    refusal = submission.attempt.refusal
    assert refusal
    if refusal.code.endswith(_MISSING) and refusal.name in submission.written["spec"].values():
        return Denial([], template_passes=False)  # It was refused before any webhook ran.
    trail = investigation.best_trail()
    is_whole = not trail.unheard if trail else investigation.is_untouched()
    pod = clone(trail.last_pod if trail else submission.expected)
    for path in _dropped_by_gates(tools, submission):
        remove_at(pod, path)
    if not is_whole:
        for path in _missed_by_validation(submission):
            remove_at(pod, path)
    changes = explain(tools, investigation, pod)
    passes = _template_passes(tools, investigation, refusal, is_valid_template)
    if passes is None and is_whole and not (trail and trail.steps):
        passes = False
    if refusal.code == "invalid" and any(c.source.type == "feature-gate" for c in changes):
        passes = False
    if refusal.code == "pod-security":
        changes = _with_failed_checks(changes, pod, refusal)
    notes = (
        ()
        if is_whole
        else (
            "The refused pod is rebuilt only in part.",
            *(trail.unheard.values() if trail else ()),
        )
    )
    return Denial(changes, passes, pod if is_whole else None, (" ".join(notes),) if notes else ())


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
    prefix = "".join(f"{key}." for key in submission.template_keys)
    for cause in submission.attempt.causes:
        path = _locate(sent, cause.get("field", "").removeprefix(prefix))
        if not path:
            continue
        value, message = value_at(sent, path), cause.get("message", "")
        if _NOT_A_SIDECAR in message and value_at(sent, (*path[:3], "restartPolicy")) == "Always":
            yield (*path[:3], "restartPolicy")
        elif "must specify" in message and isinstance(value, dict):
            members = _UNION_MEMBERS & value.keys()
            if len(members) == 1:
                yield (*path, *members)
        elif cause.get("reason") == "FieldValueRequired" and isinstance(value, str) and value:
            yield path


def _locate(pod: Json, field: str) -> Path | None:
    """The path that a validation error names, unless an injection may have shifted its index."""
    wanted = re.sub(r"\[\d+\]", "[]", field)
    alike = [path for path, _ in descendants(pod) if shape(path) == wanted]
    exact = [path for path in alike if indexed_spelling(pod, path) == field]
    found = exact or alike
    return found[0] if len(found) == 1 else None


def _template_passes(
    tools: Tools, investigation: Investigation, refusal: Refusal, is_valid_template: bool
) -> bool | None:
    """Put the pod that no mutator has touched to whatever refused the real one."""
    submission = investigation.submission
    if refusal.code == "pod-security":
        return not failed_checks(submission.expected, *refusal.name.partition(":")[::2])
    if refusal.code.endswith(_MISSING):
        return True
    if refusal.code == "invalid":
        return True if is_valid_template and not investigation.is_untouched() else None
    if refusal.code not in ("webhook-denied", "policy-denied"):
        return None
    verdicts = {
        _accepts(tools, investigation, refuser) for refuser in tools.mutators.named(refusal.name)
    }
    return verdicts.pop() if len(verdicts) == 1 else None


def _accepts(tools: Tools, investigation: Investigation, refuser: Mutator) -> bool | None:
    caller, obj = investigation.caller, investigation.submission.first_seen
    try:
        if not refuser.selects_object(labels_of(obj)):
            return True
        if refuser.type == "webhook":
            return not caller.conditions_hold(refuser, obj) or caller.ask(refuser, obj).allowed
        policy = ValidatingPolicy({"metadata": {"name": refuser.name}, "spec": refuser.spec})
        namespace = tools.facts.get("Namespace", investigation.submission.attempt.namespace)
        review = Review(obj, caller.request(obj), namespace)
        outcomes = {policy.judge(review, params).outcome for params in caller.parameters(refuser)}
    except SecauditError:
        return None
    if Outcome.FAILED in outcomes:
        return False
    return None if Outcome.ERROR in outcomes or not outcomes else True


def _with_failed_checks(changes: list[Change], pod: Json, refusal: Refusal) -> list[Change]:
    """Say of each change which Pod Security checks it makes the pod fail."""
    level, _, version = refusal.name.partition(":")
    failures = failed_checks(pod, level, version)

    def annotated(change: Change) -> Change:
        path = parse(change.path)
        checks = {
            f.check for f in failures if any(overlap(path, at) for at in (f.path, *f.related))
        }
        if not checks or change.severity == "info":
            return change
        suffix = f" It fails the {level} checks {', '.join(sorted(checks))}."
        return replace(change, message=change.message + suffix)

    return list(map(annotated, changes))
