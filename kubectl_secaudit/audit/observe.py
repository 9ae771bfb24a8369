"""Turns the targets into objects to audit, by getting and explaining each workload's pods."""

from collections.abc import Collection, Sequence

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.trace import Trace, outcome_of
from kubectl_secaudit.audit.audited import AuditedObject, Observation
from kubectl_secaudit.audit.context import Context
from kubectl_secaudit.diff.explain import Explainer
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.model.results import Coverage, Gap, Outcome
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


def outcome_without_pod(view: ClusterView) -> Outcome:
    """The outcome of an object that has no pod, and so no admission step to observe."""
    return outcome_of(Trace("template" if view.is_offline else "dry-run"))


def observe(context: Context, governed: Collection[str]) -> list[AuditedObject]:
    """`governed` holds the namespaces that have PolicyGroups."""
    view, targets, options = context.view, context.targets, context.options.admission
    if view.is_offline:
        context.note(_OFFLINE_NOTE)
    context.coverage += targets.coverage
    observed = _observe(context, targets.workloads, running=options.running)
    # The pods that run today say nothing about the update, so --running cannot satisfy a group.
    again = [
        workload
        for workload in targets.workloads
        if options.running
        and workload.subject.namespace in governed
        and not workload.is_running_pod
    ]
    dry_runs = {each.workload: each for each in _observe(context, again, running=False)}
    workloads = [_audited(each, dry_runs.get(each.workload)) for each in observed]
    context.coverage += view.coverage()
    if options.stand_in_namespace is None:
        context.coverage += _missing_namespaces(workloads)
    return [
        *workloads,
        *(AuditedObject(each, outcome_without_pod(view)) for each in targets.others),
    ]


def _observe(
    context: Context, workloads: Sequence[Workload], *, running: bool
) -> list[Observation]:
    source = context.source(running=running)
    with Explainer(context.view, context.options.admission) as explainer:
        return explainer.each(
            source,
            workloads,
            lambda result, explanation: Observation(result.workload, source, explanation),
            context.listener.progress if workloads else None,
        )


def _audited(first: Observation, dry_run: Observation | None) -> AuditedObject:
    outcome, observations = first.explanation.outcome, [first]
    if dry_run:
        tried = dry_run.explanation.outcome
        if first.workload.live and tried.reason_code == ReasonCode.FORBIDDEN:
            outcome = outcome.with_notes(_RUNNING_ONLY_NOTE)
        else:
            observations.append(dry_run)
            if tried.has_failed or not outcome.has_failed:
                outcome = tried
    if outcome.has_failed and not any(each.pods() for each in observations):
        outcome = outcome.with_notes(_AS_WRITTEN_NOTE)
    return AuditedObject(first.workload, outcome, tuple(observations))


def _missing_namespaces(workloads: list[AuditedObject]) -> Coverage:
    """Another namespace may have other webhooks, so an audit accepts one only if it is named."""
    stand_ins = (stand_in for each in workloads for stand_in in each.outcome.stand_ins)
    gaps = (
        Gap(
            f"The namespace {name} does not exist, so its own admission was not seen. "
            "Create it first, or name one like it with --stand-in-namespace.",
            ReasonCode.NAMESPACE_MISSING,
            name,
        )
        for name in sorted({each.name for each in stand_ins if each.kind == "Namespace"})
    )
    return Coverage(gaps=tuple(gaps))
