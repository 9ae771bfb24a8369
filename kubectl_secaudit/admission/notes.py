"""Notes on the ways in which a real pod may get a different result from the dry-run."""

from collections.abc import Iterable, Iterator

from kubectl_secaudit.admission.chain import Hook, mutators_of, webhooks
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.stand_ins import planned_labels
from kubectl_secaudit.admission.trace import Step
from kubectl_secaudit.apiserver.podsecurity.evaluate import failed_checks
from kubectl_secaudit.model.objects import Json, labels_of
from kubectl_secaudit.model.results import StandIn, Subject
from kubectl_secaudit.workloads.kinds import POD
from kubectl_secaudit.workloads.workload import Workload

_POD_SECURITY_LABEL = "pod-security.kubernetes.io/"
_AS_CALLER = (
    "Pods were sent as you, not as their controllers. "
    "If a webhook decides by user, add --as-controller."
)


def is_real_user(workload: Workload, request: WriteRequest) -> bool:
    """Whether the pod was sent by the user who would really send it."""
    return request.as_user is not None or workload.kind is POD


def pod_notes(
    view: ClusterView, workload: Workload, step: Step, options: AdmissionOptions
) -> Iterator[str]:
    as_real_user = is_real_user(workload, step.request)
    if step.calls and not as_real_user and not options.as_controller:
        view.note(_AS_CALLER)
    for call in step.calls:
        yield from _mutator_notes(call.hook, as_real_user=as_real_user)
    if options.as_controller and not as_real_user:
        yield f"A {workload.subject.kind}'s controller is not known, so you sent its pod."
    if step.request.namespace != workload.subject.namespace:
        yield from _namespace_notes(view, step.request, workload.subject)


def _mutator_notes(mutator: Hook, *, as_real_user: bool) -> Iterator[str]:
    conditions = " ".join(condition.get("expression", "") for condition in mutator.conditions)
    if "dryRun" in conditions:
        yield f"{mutator} has a matchCondition on dryRun, so it may treat a real pod differently."
    if "userInfo" in conditions and not as_real_user:
        yield (
            f"{mutator} has a matchCondition on userInfo, so it may treat the controller's pod "
            "differently; --as-controller shows that."
        )
    if mutator.spec.get("sideEffects") == "NoneOnDryRun":
        yield f"{mutator} detects dry-runs (NoneOnDryRun), so it may treat a real pod differently."


def missing_object_notes(
    view: ClusterView, stand_ins: Iterable[StandIn], namespace: str
) -> Iterator[str]:
    for each in stand_ins:
        if each.kind != "Namespace" and not view.planned(each.kind, each.name, namespace):
            yield f"The input does not create the {each.kind} {each.name}; real pods need it."


def update_notes(view: ClusterView, workload: Workload, request: WriteRequest) -> Iterator[str]:
    """A note for a file's workload that exists, and so was dry-run under another name."""
    kind = workload.subject.kind
    if workload.live or request.resource.kind != kind or "name" in request.sent["metadata"]:
        return
    if "name" not in workload.object()["metadata"]:
        return
    labels = view.namespace_labels(request.namespace)
    names = {
        mutator.name
        for operation in ("CREATE", "UPDATE")
        for mutator in mutators_of(view, request.resource, operation)
        if mutator.selects_object(labels_of(request.sent))
        and mutator.selects_namespace(request.namespace, labels) is not False
    }
    if names:
        yield (
            f"A {kind} that exists is dry-run as a new one, under another name. "
            f"A real update may get a different result from {', '.join(sorted(names))}."
        )


def _namespace_notes(view: ClusterView, request: WriteRequest, subject: Subject) -> Iterator[str]:
    """What would differ in the real namespace from the one that stood in for it."""
    real, stand_in = subject.namespace, request.namespace
    real_labels, stand_in_labels = planned_labels(view, real), view.namespace_labels(stand_in)
    validating = webhooks(view, mutating=False) or ()
    hooks = [
        *mutators_of(view, request.resource),
        *(webhook for webhook in validating if webhook.handles(request.resource)),
    ]
    for hook in hooks:
        there = hook.selects_namespace(real, real_labels)
        here = hook.selects_namespace(stand_in, stand_in_labels)
        if there == here or not hook.selects_object(labels_of(request.sent)):
            continue
        if there:
            yield f"{hook} would see pods in {real}, and may not have seen this one in {stand_in}."
        else:
            yield f"{hook} sees pods in {stand_in}, but would not in {real}."
    for key in sorted({**(stand_in_labels or {}), **real_labels}):
        there_value, here_value = real_labels.get(key), (stand_in_labels or {}).get(key)
        if key.startswith(_POD_SECURITY_LABEL) and there_value != here_value:
            here_text = "unknown" if stand_in_labels is None else here_value or "unset"
            there_text = there_value or "unset"
            yield f"{key} would be {there_text} in {real}; it is {here_text} in {stand_in}."
    if request.reply:
        yield from _enforcement_note(request.reply, subject, real_labels)


def _enforcement_note(pod: Json, subject: Subject, labels: dict[str, str]) -> Iterator[str]:
    level = labels.get(f"{_POD_SECURITY_LABEL}enforce", "privileged")
    version = labels.get(f"{_POD_SECURITY_LABEL}enforce-version", "latest")
    if checks := sorted({failure.check for failure in failed_checks(pod, level, version)}):
        yield f"Pod Security ({level}) would deny the pod of {subject}: {', '.join(checks)}."
