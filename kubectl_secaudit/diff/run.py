"""`diff`: what admission does to each workload's pod, and who does it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from kubectl_secaudit.admission.cluster_info import with_cluster_info
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.options import AdmissionOptions, Listener
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.sources import pod_source
from kubectl_secaudit.admission.steps.sender import renamed
from kubectl_secaudit.diff.advice import HarmfulChange, is_loss, needs_advice, with_advice
from kubectl_secaudit.diff.contributions import SeenPods, contributions
from kubectl_secaudit.diff.explain import Explainer, Explanation, with_builtin_changes
from kubectl_secaudit.kube.cluster import connect
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.model.details import DiffDetail
from kubectl_secaudit.model.masking import mask_value
from kubectl_secaudit.model.objects import Json, labels_of
from kubectl_secaudit.model.report import DIFF, Checked, Report
from kubectl_secaudit.workloads.targets import TargetSpec, load_targets


@dataclass(frozen=True, slots=True)
class DiffOptions:
    connection: ConnectionOptions
    targets: TargetSpec
    admission: AdmissionOptions
    # Also list the `info` changes.
    show_builtin: bool = False
    show_pod: bool = False
    show_trace: bool = False


class _WorkloadResult(NamedTuple):
    checked: Checked
    pods: SeenPods
    harmful: list[HarmfulChange]


def run_diff(options: DiffOptions, listener: Listener) -> Report:
    cluster = connect(options.connection)
    targets = load_targets(
        options.targets, cluster, default_namespace=cluster.namespace, warn=listener.warn
    )
    view = ClusterView(cluster, targets.others)
    source = pod_source(view, options.admission)
    with Explainer(
        view, options.admission, with_inner_changes=False, with_trace=options.show_trace
    ) as explainer:
        read = partial(_checked, view, options)
        results = explainer.each(source, targets.workloads, read, listener.progress)
    report = Report(DIFF, tuple(each.checked for each in results))
    harmful = (change for each in results for change in each.harmful)
    report = with_advice(view, report, harmful, [each.pods for each in results])
    report = with_cluster_info(view, report)
    return replace(report, coverage=targets.coverage + view.coverage())


def _checked(
    view: ClusterView, options: DiffOptions, result: AdmissionResult, explanation: Explanation
) -> _WorkloadResult:
    subject = result.workload.subject
    if options.show_builtin:
        changes = with_builtin_changes(view, result, explanation)
    else:
        changes = tuple(change for change in explanation.changes if change.severity != "info")
    checked = Checked(
        subject,
        explanation.outcome,
        tuple(change.finding(subject) for change in changes),
        DiffDetail(
            explanation.template_passes,
            _shown_pod(result, explanation) if options.show_pod else None,
            explanation.trace,
        ),
    )
    template = result.workload.template()
    inner = contributions(change.finding(subject) for change in explanation.inner_changes)
    pods = SeenPods(
        subject.namespace,
        labels_of(template),
        not explanation.outcome.has_failed,
        checked.findings,
        tuple(dict.fromkeys(inner)),
    )
    harmful = [
        HarmfulChange(change, subject, pods, is_loss(change, template), explanation.newest_kept)
        for change in filter(needs_advice, changes)
    ]
    return _WorkloadResult(checked, pods, harmful)


def _shown_pod(result: AdmissionResult, explanation: Explanation) -> Json | None:
    """The pod as the server returned it, masked; or the first of the running pods."""
    if result.trace.basis == "running":
        pod = next(iter(result.pods), None)
    else:
        step = next(iter(result.trace.pod_steps), None)
        pod = step.request.reply if step else None
        if step and pod and step.taken_name:
            # The reply is for a spare name, and mutators may treat the real one differently.
            pod = renamed(explanation.mutated_pod or pod, step.taken_name.name)
    if pod is None:
        return None
    metadata = {key: value for key, value in pod["metadata"].items() if key != "managedFields"}
    shown: Json = mask_value({**pod, "metadata": metadata})
    return shown
