"""Compares running pods with the pods that their controllers submitted, for --running."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from kubectl_secaudit.admission.chain import selecting_mutators
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.feature_gates import gate_is_on
from kubectl_secaudit.admission.submission import Submission
from kubectl_secaudit.apiserver.generated_names import stable_path, stable_value
from kubectl_secaudit.apiserver.pod_fields import fields_covering
from kubectl_secaudit.diff.blame.attribute import unproven
from kubectl_secaudit.diff.builtin import builtin_cause, later_cause, possible_plugins
from kubectl_secaudit.diff.changes import RatedChange, Rater, by_server
from kubectl_secaudit.diff.compare import Change, compare
from kubectl_secaudit.model.additions import merged_additions
from kubectl_secaudit.model.field_path import render
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.results import Source

_NO_PROOF = (
    "A running pod does not record who changed it, and webhooks come and go. "
    "Leave out --running to find out who does it today."
)


def running_changes(view: ClusterView, submission: Submission) -> Iterator[RatedChange]:
    pod = submission.admitted or {}
    rater = Rater(submission.submitted, pod)
    for change in compare(submission.expected, pod):
        cause = later_cause(change) or builtin_cause(view, submission, pod, change)
        source = by_server(cause) if cause else _candidates(view, submission, pod, change)
        yield rater.rated(change, source)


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


def odd_pod_notes(changes: Iterable[RatedChange], submissions: Sequence[Submission]) -> list[str]:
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
