"""Takes one workload from its dry-runs to its list of changes."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.admitter import Admission
from kubectl_secaudit.admission.caveats import FAILS_OPEN
from kubectl_secaudit.admission.changes import builtin_changes, in_order, shown_pod, stage_changes
from kubectl_secaudit.admission.dry_run import DryRun
from kubectl_secaudit.admission.examined import Detail, Examined
from kubectl_secaudit.admission.plugins import BuiltinPlugins
from kubectl_secaudit.admission.stand_ins import restored
from kubectl_secaudit.admission.storing import has_server_defaults
from kubectl_secaudit.admission.submission import PodSubmission, Submission, WorkloadSubmission
from kubectl_secaudit.apiserver.pod_fields import newest_kept
from kubectl_secaudit.diff.blame.investigation import Investigation, Tools
from kubectl_secaudit.diff.explain import Explanation, explain, inner_changes
from kubectl_secaudit.model.changes import Change, WorkloadDiff
from kubectl_secaudit.model.masking import Secrets
from kubectl_secaudit.model.objects import Json, pack
from kubectl_secaudit.model.results import SEVERITY_RANK
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.running import pinned_node
from kubectl_secaudit.workloads.workload import Workload


class Examiner:
    def __init__(self, tools: Tools, detail: Detail) -> None:
        self._tools = tools
        self._detail = detail

    def examine(self, admission: Admission) -> Examined:
        """Thread-safe."""
        workload, outcome, attempt = admission.workload, admission.outcome, admission.attempt
        if attempt is None or (attempt.refusal and outcome.status == "unchecked"):
            packed = (pack(admission.pod),) if admission.pod else ()
            return Examined(workload, WorkloadDiff(workload.subject, outcome), packed_pods=packed)

        trips = [Investigation(self._tools, trip) for trip in self._trips(admission, attempt)]
        *earlier, last = (self._explain(trip) for trip in trips)
        changes = _combined(earlier[0].changes, last.changes) if earlier else last.changes
        notes = (*outcome.notes, *last.notes, *(note for trip in trips for note in trip.notes()))
        if names := trips[-1].unseen_fail_open():
            self._tools.facts.note(FAILS_OPEN, *names)
        if outcome.reason and (trail := trips[-1].longest_trail()):
            # The server may quote a secret that a webhook had injected.
            outcome = replace(outcome, reason=Secrets(trail.last_pod).scrub(outcome.reason))
        diff = WorkloadDiff(
            workload.subject,
            replace(outcome, notes=tuple(dict.fromkeys(notes))),
            self._listed(changes, workload, [trip.submission for trip in trips]),
            last.template_passes,
            shown_pod(attempt.reply) if self._detail.show_pod and attempt.reply else None,
        )
        lost_some = any(change.op == "removed" for change in changes)
        kept = newest_kept(trips[-1].submission.written, last.pod) if lost_some and last.pod else 0
        examined = Examined(workload, diff, kept)
        if self._detail.keep_pod and last.pod:
            return _with_objects(examined, admission, trips[-1], last.pod)
        return examined

    def _trips(self, admission: Admission, attempt: DryRun) -> Iterator[Submission]:
        workload, stored = admission.workload, admission.stored
        was_stored = workload.live and has_server_defaults(workload)
        if stored and stored.reply:
            was_stored = True
            yield WorkloadSubmission(stored, workload)
        plugins = BuiltinPlugins(self._tools.facts, attempt.namespace, attempt.reply)
        yield PodSubmission(attempt, plugins, was_stored=was_stored)

    def _explain(self, trip: Investigation) -> Explanation:
        if pod := trip.submission.admitted:
            return Explanation(explain(self._tools, trip, pod), pod)
        # Loaded here, since it brings policy evaluation and the Pod Security checks along.
        from kubectl_secaudit.diff.denied import explain_denial

        return explain_denial(self._tools, trip)

    def _listed(
        self, changes: list[Change], workload: Workload, trips: list[Submission]
    ) -> tuple[Change, ...]:
        if not self._detail.show_builtin:
            return in_order(change for change in changes if change.severity != "info")
        taken = {change.path for change in changes}
        routine = {c.path: c for c in _routine_changes(workload, trips) if c.path not in taken}
        return in_order([*changes, *routine.values()])


def _with_objects(
    examined: Examined, admission: Admission, trip: Investigation, pod: Json
) -> Examined:
    """Add what policies need: the pod, whole and under its real names, and the stored workload."""
    attempt, stand_ins = trip.submission.attempt, admission.outcome.stand_ins
    metadata = {**attempt.sent["metadata"], **pod["metadata"]}
    whole = attempt.reply or {**attempt.sent, "metadata": metadata, "spec": pod["spec"]}
    stored = admission.stored.reply if admission.stored else None
    if stored:
        subject = examined.workload.subject
        identity = {"name": subject.name, "namespace": subject.namespace}
        stored = {**stored, "metadata": {**stored["metadata"], **identity}}
        stored["metadata"].pop("managedFields", None)
    return replace(
        examined,
        packed_pods=(pack(restored(whole, stand_ins)),),
        packed_stored=pack(stored),
        inner_changes=tuple(inner_changes(trip, pod)),
    )


def _routine_changes(workload: Workload, trips: list[Submission]) -> Iterator[Change]:
    """What the controller, the defaults and the built-in plugins did."""
    if workload.subject.kind != "Pod":
        pod = controller_pod(workload, node_name=pinned_node(trips[-1].written))
        yield from stage_changes(workload.template(), pod, f"{workload.subject.kind} controller")
    for trip in trips:
        yield from builtin_changes(trip)


def _combined(earlier: list[Change], later: list[Change]) -> list[Change]:
    """One change a path, where a workload's webhook and its pod's both changed that path.

    Both stay where the second is milder, or it would hide the first.
    """
    replaced = {change.path: change for change in earlier if change.op == "changed"}
    combined = []
    for change in later:
        first = replaced.pop(change.path, None) if change.op in ("changed", "removed") else None
        if first is None:
            combined.append(change)
        elif first.before != change.after:
            is_milder = SEVERITY_RANK[change.severity] < SEVERITY_RANK[first.severity]
            combined += [first, change] if is_milder else [replace(change, before=first.before)]
    return [*(c for c in earlier if c.op != "changed"), *replaced.values(), *combined]
