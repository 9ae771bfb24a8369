"""`--running`: the pods that exist, each against the revision that made it."""

import json
from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.caveats import selecting
from kubectl_secaudit.admission.changes import (
    ChangeMaker,
    builtin_changes,
    by_server,
    in_order,
    shown_pod,
)
from kubectl_secaudit.admission.dry_run import DryRun
from kubectl_secaudit.admission.examined import Detail, Examined
from kubectl_secaudit.admission.expected import builtin_cause
from kubectl_secaudit.admission.plugins import BuiltinPlugins
from kubectl_secaudit.admission.submission import PodSubmission
from kubectl_secaudit.apiserver.pod_fields import fields_covering
from kubectl_secaudit.diff.blame.investigation import Tools, unproven
from kubectl_secaudit.diff.blame.optional import TOPOLOGY_LABELS, possible_plugins
from kubectl_secaudit.diff.compare import Difference, comparable, compare
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin
from kubectl_secaudit.model.changes import Change, WorkloadDiff
from kubectl_secaudit.model.objects import Json, pack
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Outcome, Source
from kubectl_secaudit.model.wellknown import JOB_FINALIZER
from kubectl_secaudit.workloads.running import RunningPods
from kubectl_secaudit.workloads.workload import Workload

_NO_PODS = Outcome(
    "unchecked",
    "It has no pods to compare. Leave out --running to check it with a dry-run.",
    ReasonCode.NO_RUNNING_PODS,
)
_NO_PROOF = (
    "A running pod does not record who changed it, and webhooks come and go. "
    "Leave out --running to find out who does it today."
)


class RunningExaminer:
    def __init__(self, tools: Tools, detail: Detail) -> None:
        self._tools = tools
        self._pods = RunningPods(tools.facts.cluster)
        self._detail = detail

    def examine(self, workload: Workload) -> Examined:
        try:
            running = self._pods.of(workload)
        except ClusterError as error:
            outcome = Outcome("unchecked", str(error), error.reason_code)
            return Examined(workload, WorkloadDiff(workload.subject, outcome))
        if not running:
            return Examined(workload, WorkloadDiff(workload.subject, _NO_PODS))
        by_pod = {
            each.pod["metadata"]["name"]: list(self._changes(each.submitted, each.pod))
            for each in running
            if each.submitted and not workload.is_running_pod
        }
        changes = in_order(_merged(by_pod))
        outcome = Outcome("admitted", notes=tuple(_odd_ones_out(changes, list(by_pod))))
        if orphans := [each.pod["metadata"]["name"] for each in running if not each.submitted]:
            reason = f"The revision that made {', '.join(orphans)} is gone. Leave out --running."
            outcome = replace(
                outcome, status="unchecked", reason=reason, reason_code=ReasonCode.REVISION_GONE
            )
        shown = shown_pod(running[0].pod) if self._detail.show_pod else None
        packed = tuple(pack(each.pod) for each in running) if self._detail.keep_pod else ()
        return Examined(
            workload,
            WorkloadDiff(workload.subject, outcome, changes, None, shown),
            packed_pods=packed,
        )

    def _changes(self, submitted: Json, pod: Json) -> Iterator[Change]:
        facts, namespace = self._tools.facts, pod["metadata"]["namespace"]
        attempt = DryRun(builtin("Pod"), namespace, submitted, None, pod)
        plugins = BuiltinPlugins(facts, namespace, pod, is_old=True)
        submission = PodSubmission(attempt, plugins, was_stored=False)
        admitted = comparable(pod)
        maker = ChangeMaker(submission.written, admitted)
        for difference in compare(submission.expected, admitted):
            cause = _later_cause(difference) or builtin_cause(
                facts, submission, admitted, difference
            )
            if not cause:
                yield maker.rated(difference, self._candidates(submission, admitted, difference))
            elif self._detail.show_builtin:
                yield maker.builtin(difference, by_server(cause))
        if self._detail.show_builtin:
            yield from builtin_changes(submission)

    def _candidates(self, submission: PodSubmission, pod: Json, difference: Difference) -> Source:
        suspects = selecting(self._tools.mutators, submission.attempt)
        is_gated = difference.op == "removed" and any(
            field.gate and self._tools.gates.reported(field.gate) is not True
            for field in fields_covering(difference.path, difference.before)
        )
        plugins = possible_plugins(self._tools.facts, submission, pod, difference)
        source = unproven(suspects, server_may=bool(plugins or is_gated), reasons=[_NO_PROOF])
        return replace(source, type="unknown")


def _later_cause(difference: Difference) -> str | None:
    """The part of Kubernetes that does this to a pod in the course of its life."""
    path, op = difference.path, difference.op
    if path == ("spec", "nodeName") and op == "added":
        return "scheduler"
    if path[:2] == ("spec", "ephemeralContainers") and op == "added":
        return "kubectl debug"
    if path[:2] == ("spec", "schedulingGates") and op == "removed":
        return "scheduling gate"
    if path[:2] == ("metadata", "labels") and op == "added" and path[2] in TOPOLOGY_LABELS:
        return "PodTopologyLabels"
    if path[:2] == ("metadata", "finalizers") and difference.before in (
        JOB_FINALIZER,
        [JOB_FINALIZER],
    ):
        return "Job controller"
    return None


def _merged(by_pod: dict[str, list[Change]]) -> Iterator[Change]:
    """Each distinct change once, with the pods that have it."""
    merged: dict[str, Change] = {}
    for name, changes in by_pod.items():
        for change in changes:
            # An added value often differs by pod, as an address or a token does.
            values = None if change.op == "added" else [change.before, change.after]
            key = json.dumps([change.path, change.op, change.severity, change.message, values])
            first = merged.get(key, change)
            merged[key] = replace(first, pods=(*first.pods, name))
    yield from merged.values()


def _odd_ones_out(changes: tuple[Change, ...], pods: list[str]) -> Iterator[str]:
    """A pod that lacks what its siblings got may have been made while a webhook was down."""
    lacking: dict[tuple[str, ...], list[str]] = {}
    for change in changes:
        others = tuple(pod for pod in pods if pod not in change.pods)
        if others and change.op == "added" and change.severity != "info":
            lacking.setdefault(others, []).append(change.path)
    for others, paths in lacking.items():
        yield f"Unlike the other pods, {', '.join(others)} did not get {', '.join(paths)}."
