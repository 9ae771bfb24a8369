"""Turns targets into cases, by asking admission about each workload where there is a cluster."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_secaudit.audit.cases import Case
from kubectl_secaudit.audit.context import Context
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Outcome

if TYPE_CHECKING:
    from kubectl_secaudit.admission.examined import Examined
    from kubectl_secaudit.kube.cluster import Cluster
    from kubectl_secaudit.workloads.workload import Workload

_OFFLINE_NOTE = (
    "Offline: admission and PolicyGroups were not seen. Each template was judged as written, "
    "without what webhooks would do to its pods."
)
_AS_WRITTEN_NOTE = "With no admitted pod to judge, the policies saw the template as written."
_RUNNING_ONLY_NOTE = (
    "Without the right to dry-run, the PolicyGroups judged only the running pods, "
    "and not those that a rollout would make."
)


def outcome_of_objects(context: Context) -> Outcome:
    """For what has no pod, and so no dry-run that could be refused."""
    return Outcome("admitted" if context.cluster else "offline")


def cases_of(context: Context, governed: Collection[str]) -> list[Case]:
    """`governed` holds the namespaces that have PolicyGroups."""
    targets, cluster = context.targets, context.cluster
    others = [Case(manifest, outcome_of_objects(context)) for manifest in targets.others]
    if cluster is None:
        context.cover(Coverage((_OFFLINE_NOTE,)) + targets.coverage)
        return [*(Case(workload, Outcome("offline")) for workload in targets.workloads), *others]

    running = context.options.admission.running
    cases = [
        Case(each.workload, each.diff.outcome, (each,))
        for each in _examine(cluster, context, targets.workloads, running=running)
    ]
    # The pods that run today say nothing of the update, so --running cannot satisfy a group.
    again = [
        case.examined[0].workload
        for case in cases
        if running and case.subject.namespace in governed and not (case.is_live and case.is_pod)
    ]
    dry_runs = _examine(cluster, context, again, running=False) if again else ()
    by_workload = {each.workload: each for each in dry_runs}
    cases = [_with_dry_run(case, by_workload.get(case.examined[0].workload)) for case in cases]
    if context.options.admission.stand_in_namespace is None:
        context.cover(_missing_namespaces(cases))
    return [*map(_with_note_if_unseen, cases), *others]


def _examine(
    cluster: Cluster, context: Context, workloads: Collection[Workload], *, running: bool
) -> tuple[Examined, ...]:
    from kubectl_secaudit.diff.run import examine

    # A built-in plugin can break a policy too, as a LimitRange's default can.
    options = replace(context.options.admission, running=running, show_builtin=True)
    targets = replace(context.targets, workloads=tuple(workloads))
    examination = examine(cluster, targets, options, progress=context.progress)
    context.cover(context.targets.coverage + examination.coverage)
    return examination.workloads


def _with_dry_run(case: Case, dry_run: Examined | None) -> Case:
    if dry_run is None:
        return case
    outcome = dry_run.diff.outcome
    if case.is_live and outcome.reason_code == ReasonCode.FORBIDDEN:
        return _noted(case, _RUNNING_ONLY_NOTE)
    if outcome.status == "admitted" and case.outcome.status != "admitted":
        outcome = case.outcome
    return Case(case.target, outcome, (*case.examined, dry_run))


def _with_note_if_unseen(case: Case) -> Case:
    if case.outcome.status == "admitted" or any(each.pods() for each in case.examined):
        return case
    return _noted(case, _AS_WRITTEN_NOTE)


def _noted(case: Case, note: str) -> Case:
    return replace(case, outcome=replace(case.outcome, notes=(*case.outcome.notes, note)))


def _missing_namespaces(cases: list[Case]) -> Coverage:
    """Another namespace may have other webhooks, so a gate takes one only when it is told to."""
    missing = {
        stand_in.name
        for case in cases
        for stand_in in case.outcome.stand_ins
        if stand_in.kind == "Namespace"
    }
    return Coverage(
        gaps=tuple(
            Gap(
                f"The namespace {name} does not exist, so its own admission was not seen. "
                "Create it first, or name one like it with --stand-in-namespace.",
                ReasonCode.NAMESPACE_MISSING,
                name,
            )
            for name in sorted(missing)
        )
    )
