"""Compares running pods with the pods that their controllers submitted, for --running."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from kubectl_secaudit.admission.chain import selecting_mutators
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.feature_gates import gate_is_on
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.generated_names import stable_path, stable_value
from kubectl_secaudit.apiserver.pod_fields import fields_covering
from kubectl_secaudit.diff.blame.attribute import unproven
from kubectl_secaudit.diff.builtin import builtin_cause, later_cause, possible_plugins
from kubectl_secaudit.diff.changes import RatedChange, Rater, by_server, worst_first
from kubectl_secaudit.diff.checks import may_have_problems, problems_of, with_problems
from kubectl_secaudit.diff.checks.pods import Pods
from kubectl_secaudit.diff.compare import Change, compare
from kubectl_secaudit.model.additions import merged_additions
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import render
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.results import Outcome, Source

_NO_PROOF = (
    "A running pod does not record who changed it, and webhooks come and go. "
    "Leave out --running to find out who does it today."
)


def explain_running(
    view: ClusterView, result: AdmissionResult
) -> tuple[tuple[RatedChange, ...], Outcome]:
    """The changes in a workload's pods, worst first, and its outcome with their notes."""
    assumptions = []

    def changes_of(submission: Submission) -> list[RatedChange]:
        changes, pod = list(_changes(view, submission)), submission.admitted or {}
        if not may_have_problems(pod, [each for each in changes if each.severity != "info"]):
            return changes
        pods = Pods(view, result.workload, submission.submitted, pod, changes, is_running=True)
        problems = problems_of(pods)
        assumptions.extend(pods.assumptions)
        return with_problems(changes, problems, submission)

    submissions = result.submissions(view)
    changes = worst_first(across_pods(submissions, changes_of))
    outcome = result.outcome.with_notes(*_odd_pod_notes(changes, submissions))
    return changes, outcome.with_assumptions(*assumptions)


def _changes(view: ClusterView, submission: Submission) -> Iterator[RatedChange]:
    pod = submission.admitted or {}
    rater = Rater(submission.submitted, pod)
    for change in compare(submission.expected, pod):
        cause = later_cause(change) or builtin_cause(view, submission, pod, change)
        source = by_server(cause) if cause else _candidates(view, submission, pod, change)
        rated = rater.rated(change, source)
        # The account or class may have been different when the pod was made.
        is_doubtful = rated.check is ChangeCheck.INHERITED_VALUE_LOST
        yield replace(rated, severity="low") if is_doubtful else rated


def across_pods(
    submissions: Sequence[Submission], changes_of: Callable[[Submission], Iterable[RatedChange]]
) -> list[RatedChange]:
    """Each distinct change once, with the names of the pods that have it."""
    merged: dict[Hashable, RatedChange] = {}
    for submission in submissions:
        for change in changes_of(submission):
            # An added value often differs by pod, as an address or a token does.
            values = () if change.op == "added" else stable_value([change.before, change.after])
            key = (
                stable_path(change.path),
                change.op,
                change.severity,
                change.message,
                repr(values),
            )
            first = merged.get(key, change)
            additions = merged_additions(first.additions, change.additions)
            pods = (*first.pods, _pod_name(submission))
            merged[key] = replace(first, pods=pods, additions=additions)
    return list(merged.values())


def _odd_pod_notes(changes: Iterable[RatedChange], submissions: Sequence[Submission]) -> list[str]:
    """Notes on pods that lack what the others got. A webhook may have been down for them."""
    names = [_pod_name(submission) for submission in submissions]
    lacking = defaultdict(list)
    for change in changes:
        others = tuple(name for name in names if name not in change.pods)
        if others and change.op == "added" and change.severity != "info":
            lacking[others].append(render(stable_path(change.path)))
    return [
        f"Unlike the other pods, {', '.join(others)} did not get {', '.join(paths)}."
        for others, paths in lacking.items()
    ]


def _pod_name(submission: Submission) -> str:
    return str(dig(submission.request.reply, "metadata", "name"))


def _candidates(view: ClusterView, submission: Submission, pod: Json, change: Change) -> Source:
    is_gated = change.op == "removed" and any(
        row.gate and not gate_is_on(view, row.gate)
        for row in fields_covering(change.path, change.before)
    )
    server_may = is_gated or bool(possible_plugins(view, submission, pod, change))
    source = unproven(
        selecting_mutators(view, submission.request), server_may=server_may, reasons=[_NO_PROOF]
    )
    return replace(source, type="unknown")
