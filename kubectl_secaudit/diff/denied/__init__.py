"""Explains a denied pod: which changes caused the denial, and whether the template would pass."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.apiserver.podsecurity.evaluate import failed_checks
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.changes import RatedChange
from kubectl_secaudit.diff.denied.judges import judge_for
from kubectl_secaudit.diff.denied.plugin_changes import invalid_defaults, plugin_changes
from kubectl_secaudit.diff.denied.quota import OverQuota
from kubectl_secaudit.diff.denied.rebuild import invalid_paths, rebuilt_pod
from kubectl_secaudit.diff.denied.undo import Judge, causes_among, undone
from kubectl_secaudit.diff.denied.webhooks import (
    possible_second_call,
    proven_bad_patch,
    proven_timeout,
    second_calls,
)
from kubectl_secaudit.diff.step import step_changes
from kubectl_secaudit.model.field_path import Path, overlap, value_at
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

# Validating a template does not cover what its controller then puts here.
_FROM_CONTROLLER = ("metadata.", "spec.hostname", "spec.subdomain")
# The complaints of other built-in plugins, and the fields of a pod's spec that they are about.
_PLUGIN_FIELDS = {
    r"Overhead": ("overhead", "runtimeClassName"),
    r"integer value of priority": ("priority", "priorityClassName"),
    r"PreemptionPolicy": ("preemptionPolicy", "priorityClassName"),
    r"nodeSelector|node label selector": ("nodeSelector", "runtimeClassName"),
    r"pod tolerations": ("tolerations",),
}


@dataclass(frozen=True, slots=True)
class Denial:
    changes: list[RatedChange]
    inner_changes: Iterable[RatedChange]
    # Whether the pod would have passed if admission had not changed it. None if that is not known.
    template_passes: bool | None
    # The denied pod, if every mutator was observed.
    pod: Json | None = None
    notes: tuple[str, ...] = ()
    # A sharper status, code or reason than the server's, to replace the step's failure.
    failure: Failure | None = None


def explain_denial(blame: Blame, failure: Failure) -> Denial:
    """Explain a failure that is a denial, or a full quota that may turn out to be one."""
    if failure.is_missing_object and failure.name in blame.submission.submitted["spec"].values():
        return Denial([], [], template_passes=False)  # No webhook got to see it.
    # With these two the chain ends early, so there is no pod to rebuild.
    if failure.code == ReasonCode.WEBHOOK_BAD_PATCH:
        return Denial([], [], None, failure=None if failure.name else proven_bad_patch(blame))
    if failure.code == ReasonCode.WEBHOOK_TIMEOUT:
        return Denial([], [], None, failure=proven_timeout(blame))
    if failure.code == ReasonCode.QUOTA_FULL:
        return _over_quota(blame, failure)
    pod = rebuilt_pod(blame)
    changes, inner = step_changes(blame, pod)
    judge = judge_for(blame, failure)
    if judge:
        causes, passes = _judged_causes(blame, pod, changes, judge)
    else:
        causes = list(_named_causes(blame, pod, changes, failure))
        passes = _template_passes(blame, pod, causes, failure)
    causes, sentences = _with_second_calls(blame, pod, causes, judge)
    sentences += (change.message for change in causes if change.source.type == "builtin")
    if not blame.is_fully_observed() and passes and (doubt := possible_second_call(blame)):
        sentences.append(doubt)
    reason = " ".join([f"{failure.reason.rstrip('.')}.", *dict.fromkeys(sentences)])
    sharper = replace(failure, reason=reason) if sentences else None
    return _denial(blame, pod, Denial(_merged(changes, causes), inner, passes, failure=sharper))


def _over_quota(blame: Blame, failure: Failure) -> Denial:
    quota, only_full = OverQuota(blame, failure), Denial([], [], None)
    if not quota.is_due_to_admission():
        return only_full
    pod = rebuilt_pod(blame)
    is_whole = quota.is_reproduced_by(pod)
    if blame.is_fully_observed() and not is_whole:
        return only_full  # Nothing that was seen accounts for the server's figures.
    changes, inner = step_changes(blame, pod)
    causes = quota.causes(pod, _by_mutators(changes))
    sharper = quota.denial(causes, is_whole=is_whole)
    return _denial(blame, pod, Denial(_merged(changes, causes), inner, True, failure=sharper))


def _denial(blame: Blame, pod: Json, denial: Denial) -> Denial:
    """Add the pod if it is whole, or else a note on what is missing."""
    if blame.is_fully_observed():
        return replace(denial, pod=pod)
    record = blame.best_record()
    reasons = (
        record.unobserved.values() if record else ["Replay or --audit-log can rebuild it all."]
    )
    note = " ".join(["Only a part of the denied pod could be rebuilt.", *reasons])
    return replace(denial, notes=(note,))


def _by_mutators(changes: Sequence[RatedChange]) -> list[RatedChange]:
    """Leaves out the server's own changes, and fields that only a mutator had added."""
    return [
        change
        for change in changes
        if change.source.type not in ("builtin", "unknown-field") and not change.added_by
    ]


def _merged(changes: Sequence[RatedChange], causes: Sequence[RatedChange]) -> list[RatedChange]:
    marked = {(each.path, each.op): replace(each, caused_denial=True) for each in causes}
    return [*(each for each in changes if (each.path, each.op) not in marked), *marked.values()]


def _judged_causes(
    blame: Blame, pod: Json, changes: Sequence[RatedChange], judge: Judge
) -> tuple[list[RatedChange], bool | None]:
    """The causes of a denial whose rule can be tried again, and whether the template passes."""
    expected = blame.submission.expected
    own = plugin_changes(blame, expected)
    if blame.is_unchanged() and not own:
        knows_defaults = blame.view.find_all("LimitRange", blame.submission.request.namespace)
        return [], None if knows_defaults is None and judge(expected) is None else False
    complaints = judge(expected)
    if complaints is None or (not complaints and blame.is_unchanged()):
        return [], None
    if not complaints:
        # The template passes with its own defaults, but an injected container gets some too.
        injected = [change for change in plugin_changes(blame, pod) if change not in own]
        by_mutators = causes_among(_by_mutators(changes), pod, judge)
        return [*by_mutators, *causes_among(injected, pod, judge)], True
    causes = causes_among(own, expected, judge)
    if not causes:
        return [], False
    left = judge(undone(expected, causes))
    if left is None or left.keys() & complaints.keys():
        return causes, None if left is None else False
    # Without its defaults a pod can break another rule, such as one that demands a limit.
    return causes, None if left else True


def _named_causes(
    blame: Blame, pod: Json, changes: Sequence[RatedChange], failure: Failure
) -> Iterator[RatedChange]:
    """The changes that the server's complaint is about, with the checks that they fail."""
    level, _, version = failure.name.partition(":")
    failed = failed_checks(pod, level, version) if failure.code == ReasonCode.POD_SECURITY else []
    named = [*invalid_paths(pod, blame.submission), *_plugin_paths(failure)]
    for cause in blame.submission.request.causes:
        defaults = invalid_defaults(blame, pod, cause)
        # The complaint names a request, and a limit that a mutator lowered is as much to blame.
        named += ((*change.path[:4], "limits", change.path[-1]) for change in defaults)
        yield from defaults
    for change in (each for each in changes if each.severity != "info"):
        path = change.path
        checks = {f.check for f in failed if any(overlap(path, at) for at in (f.path, *f.related))}
        if checks:
            yield change.with_sentence(f"It fails the {level} checks {', '.join(sorted(checks))}.")
        elif any(overlap(path, at) for at in named) or (
            failure.name and change.after == failure.name
        ):
            yield change


def _plugin_paths(failure: Failure) -> Iterator[Path]:
    if failure.code == ReasonCode.ADMISSION_DENIED:
        for pattern, fields in _PLUGIN_FIELDS.items():
            if re.search(pattern, failure.reason):
                yield from (("spec", field) for field in fields)


def _template_passes(
    blame: Blame, pod: Json, causes: Sequence[RatedChange], failure: Failure
) -> bool | None:
    submission = blame.submission
    if failure.code == ReasonCode.POD_SECURITY:
        level, _, version = failure.name.partition(":")
        return not failed_checks(submission.expected, level, version)
    if failure.code == ReasonCode.INVALID:
        if any(change.source.type == "feature-gate" for change in causes):
            return False
        # Validation lists every fault, so a pod with no others passes without its defaults.
        faults = submission.request.causes
        if faults and all(invalid_defaults(blame, pod, fault) for fault in faults):
            return True
    if blame.is_unchanged():
        return False
    if failure.is_missing_object:
        return True
    if failure.code == ReasonCode.INVALID:
        fields = (cause.get("field", "") for cause in submission.request.causes)
        is_about_template = not any(name.startswith(_FROM_CONTROLLER) for name in fields)
        return True if submission.was_stored and is_about_template else None
    return None


def _with_second_calls(
    blame: Blame, pod: Json, causes: Sequence[RatedChange], judge: Judge | None
) -> tuple[list[RatedChange], list[str]]:
    """The causes, each saying so if a mutator's second call made it; and those sentences."""
    record, invalid = blame.longest_record(), invalid_paths(pod, blame.submission)
    explained: list[RatedChange] = []
    sentences: list[str] = []
    for change in causes:
        # Inside an injected container, only the field that is at fault counts.
        paths = [max(at, change.path, key=len) for at in invalid if overlap(at, change.path)]
        found = dict.fromkeys(
            sentence
            for path in paths or [change.path]
            for sentence in second_calls(record, partial(value_at, path=path))
        )
        if found and judge:
            decisive = set(second_calls(record, judge))
            found = dict.fromkeys(each for each in found if each in decisive)
        explained.append(change.with_sentence(" ".join(found)) if found else change)
        sentences += found
    return explained, sentences
