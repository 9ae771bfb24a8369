"""Takes one workload through admission by dry-runs: the workload itself, and then its pod."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.causes import refined
from kubectl_secaudit.admission.chain import selecting
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest, dry_run
from kubectl_secaudit.admission.failures import Failure
from kubectl_secaudit.admission.notes import (
    is_real_user,
    missing_object_notes,
    pod_notes,
    update_notes,
)
from kubectl_secaudit.admission.openshift import borrowed_constraint
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.result import AdmissionResult
from kubectl_secaudit.admission.stand_ins import (
    failure_in_real_namespace,
    needed_stand_in,
    restored,
    swapped,
    without_stand_in,
)
from kubectl_secaudit.admission.submission import (
    stored_template,
    warned_fields,
)
from kubectl_secaudit.admission.trace import Call, Step, Trace
from kubectl_secaudit.kube.resources import builtin, guess
from kubectl_secaudit.model.objects import Json, dig, labels_of
from kubectl_secaudit.model.reason_codes import AssumptionCode, ReasonCode
from kubectl_secaudit.model.results import Assumption, StandIn
from kubectl_secaudit.workloads.controllers import controller_pod
from kubectl_secaudit.workloads.workload import Workload

# The server did not look at the pod, so its webhooks are of no interest.
_NOT_SEEN = (ReasonCode.FORBIDDEN, ReasonCode.UNAUTHORIZED, ReasonCode.UNREACHABLE)


def admit(view: ClusterView, workload: Workload, options: AdmissionOptions) -> AdmissionResult:
    namespace = workload.subject.namespace
    spare_namespace = options.stand_in_namespace or view.cluster.context_namespace
    stand_ins: list[StandIn] = []
    stored, request = _submit(view, workload, namespace, options)
    # What a live workload lacks is really missing: nothing is about to create it.
    while not workload.live and (
        needed := needed_stand_in(view, request, namespace, spare_namespace)
    ):
        if not options.stand_ins:
            return AdmissionResult(workload, Trace("dry-run", failure=without_stand_in(needed)))
        stand_ins.append(needed)
        if needed.kind == "Namespace":
            stored, request = _submit(view, workload, spare_namespace, options)
        else:
            pod = swapped(request.sent, needed)
            request = _submit_pod(view, workload, pod, request.namespace, options)

    own_failure = _own_failure(workload, stored) if stored else None
    pod_failure = request.failure
    if not (own_failure or pod_failure) and not is_real_user(workload, request):
        pod_failure = borrowed_constraint(view, request)
    steps = [_step(view, workload, stored, own_failure)] if stored else []
    steps.append(_step(view, workload, request, pod_failure))
    is_admitted = not (own_failure or pod_failure)
    return AdmissionResult(
        workload,
        Trace("dry-run", tuple(steps)),
        (restored(request.reply, stand_ins),) if request.reply and is_admitted else (),
        tuple(Assumption(AssumptionCode.STAND_IN, each.sentence(), each) for each in stand_ins),
        (
            *(_own_notes(workload, stored) if stored else ()),
            *(() if request.code in _NOT_SEEN else pod_notes(view, workload, steps[-1], options)),
            *missing_object_notes(view, stand_ins, namespace),
            *update_notes(view, workload, stored or request),
        ),
    )


def _submit(
    view: ClusterView, workload: Workload, namespace: str, options: AdmissionOptions
) -> tuple[WriteRequest | None, WriteRequest]:
    """Dry-run a file's workload, and then the pod of the template that the server would store."""
    stored = None
    if not workload.live and workload.kind.has_server_defaults:
        resource = guess(workload.subject.api_version, workload.subject.kind)
        stored = dry_run(view.cluster, resource, namespace, workload.object())
        if stored.reply:
            workload = workload.with_template(stored_template(workload, stored.reply))
    pod = controller_pod(workload, node_name=_node_for(view, workload))
    return stored, _submit_pod(view, workload, pod, namespace, options)


def _submit_pod(
    view: ClusterView, workload: Workload, pod: Json, namespace: str, options: AdmissionOptions
) -> WriteRequest:
    user = workload.kind.controller_account if options.as_controller else None
    return dry_run(view.cluster, builtin("Pod"), namespace, pod, user, _spare_names(workload))


def _node_for(view: ClusterView, workload: Workload) -> str | None:
    """A node that a DaemonSet's pod could be meant for."""
    if not workload.kind.has_one_pod_per_node:
        return None

    def read() -> dict[str, dict[str, str]]:
        nodes = view.stream(builtin("Node"), metadata_only=True)
        return {node["metadata"]["name"]: labels_of(node) for node in nodes}

    wanted = "list nodes, so DaemonSet pods are aimed at a made-up node"
    labels = view.optional("node labels", read, wanted) or {}
    selector = (dig(workload.template(), "spec", "nodeSelector") or {}).items()
    return min(labels, key=lambda name: (not selector <= labels[name].items(), name), default=None)


def _spare_names(workload: Workload) -> list[str]:
    """Webhooks read a StatefulSet pod's ordinal from its name, so it needs one that is free."""
    if not workload.kind.has_ordinals:
        return []
    spec = workload.object()["spec"]
    after_last = (dig(spec, "ordinals", "start") or 0) + spec.get("replicas", 1)
    return [f"{workload.subject.name}-{after_last + skip}" for skip in (0, 1000)]


def _step(
    view: ClusterView, workload: Workload, request: WriteRequest, failure: Failure | None
) -> Step:
    namespace = workload.subject.namespace
    mutators = () if request.code in _NOT_SEEN else selecting(view, request)
    failure = failure and (refined(view, request, mutators) or failure)
    if failure and request.namespace != namespace:
        failure = failure_in_real_namespace(view, failure, request.namespace, namespace)
    return Step(request, tuple(map(Call, mutators)), failure)


def _own_failure(workload: Workload, stored: WriteRequest) -> Failure | None:
    """What keeps a file's workload from passing, even if its pod does."""
    if stored.failure is None or _says_nothing(stored):
        return None
    effect = "would not be accepted" if stored.failure.status == "denied" else "was not checked"
    reason = f"The {workload.subject.kind} itself {effect}: {stored.failure.reason}"
    return replace(stored.failure, reason=reason)


def _says_nothing(stored: WriteRequest) -> bool:
    """The pod can be checked without this right or quota, and a made-up name may be the cause."""
    is_denied = stored.failure is not None and stored.failure.status == "denied"
    is_renamed = "name" not in stored.sent["metadata"]
    return stored.code in (ReasonCode.FORBIDDEN, ReasonCode.QUOTA_FULL) or (
        is_denied and is_renamed
    )


def _own_notes(workload: Workload, stored: WriteRequest) -> Iterator[str]:
    kind = workload.subject.kind
    inside = ".".join(workload.kind.template_keys) + "."
    for name in warned_fields(stored.warnings):
        if not name.startswith(inside):
            yield f"The server does not know the {kind}'s field {name}, and would drop it."
    if _says_nothing(stored):
        yield (
            f"Cannot create {stored.resource.plural} as a dry-run ({stored.code}), so webhooks "
            f"that change the {kind} itself were not seen."
        )
