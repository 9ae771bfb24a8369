"""Explains admission results: what changed in each workload's pod, and who changed it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.sources import PodSource
from kubectl_secaudit.admission.stand_ins import restored
from kubectl_secaudit.apiserver.pod_fields import newest_kept
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.blame.audit_log import AuditLog
from kubectl_secaudit.diff.changes import RatedChange, builtin_changes, stage_changes, worst_first
from kubectl_secaudit.diff.denied import explain_denial
from kubectl_secaudit.diff.running import across_pods, odd_pod_notes, running_changes
from kubectl_secaudit.diff.step import step_changes
from kubectl_secaudit.kube.parallel import Progress
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import SEVERITY_RANK, Outcome
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.kinds import POD
from kubectl_secaudit.workloads.running import pinned_node
from kubectl_secaudit.workloads.workload import Workload

T = TypeVar("T")

_FAILS_OPEN = (
    "If a webhook with failurePolicy Ignore was down, only --audit-log would show it. "
    "These have that policy:"
)


@dataclass(frozen=True, slots=True)
class Explanation:
    """It holds no admitted pod, so a run can keep one for every workload."""

    # The result's outcome, with the notes that explaining it added.
    outcome: Outcome
    # Worst first, with the `info` changes that were found on the way. See `with_builtin_changes`.
    changes: tuple[RatedChange, ...] = ()
    # What later mutators did inside an injected container or volume.
    inner_changes: tuple[RatedChange, ...] = ()
    # For a denied pod: whether the template would pass unchanged. None where that is not known.
    template_passes: bool | None = None
    # For a result with no admitted pod: the pod as the mutators left it, if that is known.
    mutated_pod: Json | None = None
    # The newest k8s.io/api release whose fields came through, which no older build would allow.
    newest_kept: int = 0


class Explainer:
    """A context manager, since it holds the audit log open. Enter it before the dry-runs."""

    def __init__(self, view: ClusterView, options: AdmissionOptions) -> None:
        self._view = view
        self._options = options
        self._log: AuditLog | None = None

    def __enter__(self) -> "Explainer":
        if self._options.audit_log:
            self._log = AuditLog(self._options.audit_log)
        return self

    def __exit__(self, *_error: object) -> None:
        if self._log:
            self._log.close()

    def each(
        self,
        source: PodSource,
        workloads: Sequence[Workload],
        read: Callable[[AdmissionResult, Explanation], T],
        progress: Progress | None = None,
    ) -> list[T]:
        """Get and explain each workload's result, and keep only what `read` makes of the two."""

        def explained(result: AdmissionResult) -> T:
            return read(result, self._explain(result))

        if self._log is None:
            return source.each(workloads, explained, progress)
        # The log is read once, after the last dry-run.
        results = source.each(workloads, lambda result: result, progress)
        audit_ids = {audit_id for result in results for audit_id in _awaited_audit_ids(result)}
        self._log.collect(audit_ids)
        if any(self._log.annotations(audit_id) is None for audit_id in audit_ids):
            self._view.note(self._log.missing_note())
        return self._view.cluster.map(explained, results)

    def _explain(self, result: AdmissionResult) -> Explanation:
        if not _can_be_compared(result):
            return Explanation(result.outcome)
        submissions = result.submissions(self._view)
        if result.trace.basis == "running":
            changes = worst_first(across_pods(submissions, partial(running_changes, self._view)))
            notes = odd_pod_notes(changes, submissions)
            return Explanation(result.outcome.with_notes(*notes), changes)
        blames = [Blame(self._view, each, self._options.replay, self._log) for each in submissions]
        return _explain_dry_runs(result, blames)


def _can_be_compared(result: AdmissionResult) -> bool:
    """A dry-run that failed without a denial says nothing about the pod."""
    steps = result.trace.steps
    if _is_over_own_quota(result):
        return True
    return bool(steps) and not (steps[-1].request.failure and result.outcome.status == "unchecked")


def _is_over_own_quota(result: AdmissionResult) -> bool:
    """What admission added may be the cause. A stand-in namespace's quota says nothing."""
    return any(
        step.request.code == ReasonCode.QUOTA_FULL
        and step.request.namespace == result.workload.subject.namespace
        for step in result.trace.steps[-1:]
    )


def _with_pod_failure(result: AdmissionResult, failure: Failure) -> AdmissionResult:
    *earlier, last = result.trace.steps
    steps = (*earlier, replace(last, failure=failure))
    return replace(result, trace=replace(result.trace, steps=steps))


def _awaited_audit_ids(result: AdmissionResult) -> Iterator[str]:
    if result.outcome.status == "unchecked" and not _is_over_own_quota(result):
        return
    for step in result.trace.steps:
        # Many audit policies log pods alone, so a workload's event is awaited only if it matters.
        if step.request.audit_id and (step.calls or step is result.trace.steps[-1]):
            yield step.request.audit_id


def _explain_dry_runs(result: AdmissionResult, blames: Sequence[Blame]) -> Explanation:
    *earlier, last = blames
    own = [c for each in earlier for c in step_changes(each, each.submission.admitted or {})[0]]
    request, pod, outcome = last.submission.request, last.submission.admitted, result.outcome
    passes = None
    if request.failure:
        denial = explain_denial(last, result.trace.steps[-1].failure or request.failure)
        if denial.failure:
            outcome = _with_pod_failure(result, denial.failure).outcome
        changes, inner, pod = denial.changes, denial.inner_changes, denial.pod
        passes, outcome = denial.template_passes, outcome.with_notes(*denial.notes)
    else:
        changes, inner = step_changes(last, pod or {})
    changes = _combined(own, changes)
    outcome = outcome.with_notes(*(note for blame in blames for note in blame.notes()))
    if names := last.unverified_fail_open():
        last.view.note(_FAILS_OPEN, *names)
    if outcome.reason and (record := last.longest_record()):
        # The server may quote a secret that a webhook had injected.
        outcome = replace(outcome, reason=Secrets(record.final_pod).scrub(outcome.reason))
    has_loss = any(change.op == "removed" for change in changes)
    return Explanation(
        outcome,
        worst_first(changes),
        tuple(inner),
        passes,
        restored(_whole(request, pod), outcome.stand_ins) if pod and not result.pods else None,
        newest_kept(last.submission.submitted, pod) if has_loss and pod else 0,
    )


def _whole(request: WriteRequest, pod: Json) -> Json:
    """The compared parts of a pod, with its type and name around them."""
    metadata = {**request.sent["metadata"], **pod["metadata"]}
    return request.reply or {**request.sent, "metadata": metadata, "spec": pod["spec"]}


def _combined(earlier: list[RatedChange], later: list[RatedChange]) -> list[RatedChange]:
    """One change for a path that a workload's webhook and its pod's webhook both changed.

    Both changes stay where the second is milder, or it would hide the first.
    """
    replaced = {change.path: change for change in earlier if change.op == "changed"}
    combined = []
    for change in later:
        first = replaced.pop(change.path, None) if change.op in ("changed", "removed") else None
        if first is None:
            combined.append(change)
        elif first.before == change.after:
            continue
        elif SEVERITY_RANK[change.severity] < SEVERITY_RANK[first.severity]:
            combined += [first, change]
        else:
            combined.append(replace(change, before=first.before, shown_before=first.shown_before))
    return [*(c for c in earlier if c.op != "changed"), *replaced.values(), *combined]


def with_builtin_changes(
    view: ClusterView, result: AdmissionResult, explanation: Explanation
) -> tuple[RatedChange, ...]:
    """The explanation's changes, and what the controller, defaults and built-in plugins did."""
    if not _can_be_compared(result):
        return explanation.changes
    submissions, workload = result.submissions(view), result.workload
    if result.trace.basis == "running":
        return worst_first([*explanation.changes, *across_pods(submissions, builtin_changes)])
    builtin: list[RatedChange] = []
    if workload.kind is not POD:
        pod = controller_pod(workload, node_name=pinned_node(submissions[-1].submitted))
        builtin += stage_changes(workload.template(), pod, f"{workload.subject.kind} controller")
    builtin += (change for submission in submissions for change in builtin_changes(submission))
    by_path = {change.path: change for change in builtin}
    for change in explanation.changes:
        by_path.pop(change.path, None)
    return worst_first([*explanation.changes, *by_path.values()])
