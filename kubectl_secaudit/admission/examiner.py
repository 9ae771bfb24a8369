"""Takes one workload from its dry-runs to its list of changes."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.admitter import Admission
from kubectl_secaudit.admission.blame.investigation import Investigation, Tools
from kubectl_secaudit.admission.changes import builtin_changes, in_order, shown_pod, stage_changes
from kubectl_secaudit.admission.examined import Detail, Examined
from kubectl_secaudit.admission.explain import explain
from kubectl_secaudit.admission.fields import newest_kept
from kubectl_secaudit.admission.plugins import BuiltinPlugins
from kubectl_secaudit.admission.standins import restored
from kubectl_secaudit.admission.submission import PodSubmission, Submission, WorkloadSubmission
from kubectl_secaudit.model.changes import Change, WorkloadDiff
from kubectl_secaudit.model.objects import Json, pack
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.running import pinned_node
from kubectl_secaudit.workloads.workload import Workload


class Examiner:
    def __init__(self, tools: Tools, detail: Detail) -> None:
        self._tools = tools
        self._detail = detail

    def examine(self, admission: Admission) -> Examined:
        """Thread-safe."""
        workload, attempt, stored = admission.workload, admission.attempt, admission.stored
        diff = WorkloadDiff(workload.subject, admission.outcome)
        if attempt is None or (attempt.refusal and admission.outcome.status == "unchecked"):
            return Examined(workload, diff, packed_pods=self._packed(admission.pod))
        trips: list[Submission] = []
        if stored and stored.reply:
            trips.append(WorkloadSubmission(stored, workload))
        plugins = BuiltinPlugins(self._tools.facts, attempt.namespace, attempt.reply)
        was_stored = bool(trips) or (workload.live and "." not in _group(workload))
        trips.append(PodSubmission(attempt, plugins, has_defaults=was_stored))

        changes: list[Change] = []
        pod = admission.pod
        for trip in trips:
            found, diff, rebuilt = self._follow(trip, diff, was_stored)
            changes = _combined(changes, found)
            if rebuilt:
                identity = {**attempt.sent, "spec": rebuilt["spec"]}
                identity["metadata"] = {**attempt.sent["metadata"], **rebuilt["metadata"]}
                pod = restored(identity, admission.outcome.stand_ins)
        diff = replace(
            diff,
            changes=self._listed(changes, workload, trips),
            admitted_pod=shown_pod(attempt.reply)
            if self._detail.show_pod and attempt.reply
            else None,
        )
        lost_some = attempt.reply and any(change.op == "removed" for change in changes)
        kept = newest_kept(trips[-1].written, attempt.reply) if lost_some and attempt.reply else 0
        return Examined(workload, diff, kept, self._packed(pod))

    def _follow(
        self, trip: Submission, diff: WorkloadDiff, was_stored: bool
    ) -> tuple[list[Change], WorkloadDiff, Json | None]:
        investigation = Investigation(self._tools, trip)
        notes: tuple[str, ...] = ()
        rebuilt = None
        if trip.admitted:
            changes = explain(self._tools, investigation, trip.admitted)
        else:
            # Loaded here, since it brings CEL and the Pod Security checks along.
            from kubectl_secaudit.admission.denied import explain_denial

            denial = explain_denial(self._tools, investigation, is_valid_template=was_stored)
            changes, notes, rebuilt = denial.changes, denial.notes, denial.pod
            diff = replace(diff, template_passes=denial.template_passes)
        if notes := (*notes, *investigation.notes()):
            all_notes = tuple(dict.fromkeys((*diff.outcome.notes, *notes)))
            diff = replace(diff, outcome=replace(diff.outcome, notes=all_notes))
        return changes, diff, rebuilt

    def _listed(
        self, changes: list[Change], workload: Workload, trips: list[Submission]
    ) -> tuple[Change, ...]:
        if not self._detail.show_builtin:
            return in_order(change for change in changes if change.severity != "info")
        taken = {change.path for change in changes}
        routine = {c.path: c for c in _routine_changes(workload, trips) if c.path not in taken}
        return in_order([*changes, *routine.values()])

    def _packed(self, pod: Json | None) -> tuple[bytes, ...]:
        return (pack(pod),) if pod and self._detail.keep_pod else ()


def _group(workload: Workload) -> str:
    """Only a custom resource's group has a dot, and only its template is stored as written."""
    return workload.subject.api_version.rpartition("/")[0]


def _routine_changes(workload: Workload, trips: list[Submission]) -> Iterator[Change]:
    """What the controller, the defaults and the built-in plugins did."""
    if workload.subject.kind != "Pod":
        name = f"{workload.subject.kind} controller"
        node = pinned_node(trips[-1].written)
        yield from stage_changes(
            workload.template(), controller_pod(workload, node_name=node), name
        )
    for trip in trips:
        yield from builtin_changes(trip)


def _combined(earlier: list[Change], later: list[Change]) -> list[Change]:
    """One change a path, where a workload's webhook and its pod's both changed that path."""
    replaced = {change.path: change for change in earlier if change.op == "changed"}
    combined = []
    for change in later:
        first = replaced.pop(change.path, None) if change.op in ("changed", "removed") else None
        if first is None:
            combined.append(change)
        elif first.before != change.after:
            combined.append(replace(change, before=first.before))
    return [*(c for c in earlier if c.op != "changed"), *replaced.values(), *combined]
