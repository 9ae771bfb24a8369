"""The first step of a file: the create or update of the workload itself."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.chain import (
    selecting_hooks,
)
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest, creation
from kubectl_secaudit.admission.failures import classify
from kubectl_secaudit.admission.steps.sender import Sender
from kubectl_secaudit.admission.submission import field_prefix, stored_template, warned_fields
from kubectl_secaudit.admission.trace import Step
from kubectl_secaudit.apiserver.defaults import set_template_defaults
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import guess
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import AssumptionCode, ReasonCode
from kubectl_secaudit.workloads.apply import applied_workload, is_deleted_first, is_unchanged
from kubectl_secaudit.workloads.kinds import POD
from kubectl_secaudit.workloads.workload import Workload

# The server quotes all of a Job's immutable template, or a diff of a Pod, which runs to pages.
_WHOLE_TEMPLATE = re.compile(
    r"(?<=spec\.template: )Invalid value: .*?: (?=field is immutable)|\n(?:@@|\s+core\.PodSpec).*",
    re.DOTALL,
)


class OwnWrites:
    """Thread-safe."""

    def __init__(self, view: ClusterView, sender: Sender) -> None:
        self._view = view
        self._sender = sender

    def step_of(self, workload: Workload, namespace: str) -> tuple[Step | None, str | None]:
        """The step of a file's workload, and the uid of the live object that it updates."""
        subject, obj = workload.subject, workload.object()
        create = creation(guess(subject.api_version, subject.kind), namespace, obj)
        try:
            if not workload.kind.is_builtin:
                served = self._view.cluster.resource_for(subject.api_version, subject.kind)
                if served is None:
                    return None, None
                create = replace(create, resource=served)
            live = self._live(workload, create)
        except ClusterError as error:
            unread = Step(replace(create, failure=classify(error)), failure=classify(error))
            return self._unless_forbidden(workload, unread, create), None
        if live is None:
            is_new = self._is_updatable(workload, create)
            return self._created(workload, create, is_new=is_new), None
        merged = applied_workload(live, workload)
        update = WriteRequest(create.resource, namespace, merged, old=live)
        step, uid = self._sender.send(update), live["metadata"]["uid"]
        if is_unchanged(live, obj):
            return _left_unchanged(workload, step, live), uid
        return self._unless_forbidden(workload, step, create), uid

    @staticmethod
    def _is_updatable(workload: Workload, create: WriteRequest) -> bool:
        """Whether the file would update a live object of its name."""
        is_replaced = workload.is_recreated or is_deleted_first(create.sent)
        is_real = create.namespace == workload.subject.namespace
        return "name" in create.sent["metadata"] and is_real and not is_replaced

    def _live(self, workload: Workload, create: WriteRequest) -> Json | None:
        if not self._is_updatable(workload, create):
            return None
        name = create.sent["metadata"]["name"]
        live = self._view.get(create.resource, name, create.namespace, keep=False)
        if live:
            live["metadata"].pop("managedFields", None)
        return live

    def _created(
        self, workload: Workload, create: WriteRequest, *, is_new: bool = False
    ) -> Step | None:
        """A Pod's creation is the pod's own step, and no server validates a custom template."""
        is_seen = workload.kind is not POD and selecting_hooks(self._view, create)
        if not (workload.kind.has_server_defaults or is_seen):
            return None
        step = self._sender.send(create)
        if is_new and step.failure and step.failure.code == ReasonCode.QUOTA_FULL:
            # No object of its own would make room, so the real create fails too.
            step = replace(step, failure=step.failure.as_quota_denial())
        return _as_own(step, workload)

    def _unless_forbidden(self, workload: Workload, update: Step, create: WriteRequest) -> Step:
        """The step of an update, or of the read before it. Without the right, that of a create."""
        if update.request.code != ReasonCode.FORBIDDEN:
            return _as_own(update, workload)
        step = self._created(workload, create) or Step(update.request, holder=workload)
        is_new = step.request.reply and not step.taken_name and not update.request.old
        if is_new or step.request.code == ReasonCode.NAMESPACE_MISSING:
            return step
        right = "patch" if update.request.old else "get"
        return replace(step, taken_name=None).assuming(
            AssumptionCode.STEP_NOT_OBSERVED,
            f"You are not allowed to {right} {create.resource.plural}, so the file was not tried "
            f"as an update of a live {workload.subject.kind}. An update may be denied or changed.",
        )


def _left_unchanged(workload: Workload, update: Step, live: Json) -> Step:
    """`kubectl apply` sends nothing for this file, so the update's answer is only a warning."""
    step = Step(replace(update.request.unsent(live), reply=live), holder=workload)
    if not (update.failure and update.failure.status == "denied"):
        return step
    note = (
        f"The file changes nothing, but an update of the {workload.subject.kind} would be denied "
        f"({update.failure.code})."
    )
    return replace(step, notes=(note,))


def _as_own(step: Step, workload: Workload) -> Step:
    return replace(
        with_failure_explained(step, f"The {workload.subject.kind} itself"), holder=workload
    )


def with_failure_explained(step: Step, what: str) -> Step:
    """Say what a failure of this step means. The pod can be checked even if this step cannot."""
    failure, request = step.failure, step.request
    if failure is None:
        return step
    # Under its own name it had passed admission, so only the made-up name can be at fault.
    is_due_to_name = step.taken_name is not None and failure.status == "denied"
    if is_due_to_name or failure.code in (ReasonCode.FORBIDDEN, ReasonCode.QUOTA_FULL):
        return replace(step, failure=None, calls=()).assuming(
            AssumptionCode.STEP_NOT_OBSERVED,
            f"Cannot {request.operation.lower()} {request.resource.plural} as a dry-run "
            f"({failure.code}), so what admission does to the {request.resource.kind} itself "
            "was not seen.",
        )
    effect = "would not be accepted" if failure.status == "denied" else "was not checked"
    reason = _WHOLE_TEMPLATE.sub("", failure.reason)
    return replace(step, failure=replace(failure, reason=f"{what} {effect}: {reason}"))


def owner_notes(step: Step) -> Iterator[str]:
    yield from step.notes
    if step.holder is None or step.holder.kind is POD:
        return
    if step.request.old and _has_more_than_the_file(step.holder, step.request.sent):
        yield (
            "The live pod template has settings that the file lacks. `kubectl apply` keeps "
            "them, so they were checked too."
        )
    # Unknown fields inside the template are reported as changes.
    kind, inside = step.holder.subject.kind, field_prefix(step.holder.kind.template_keys)
    for name in warned_fields(step.request.warnings):
        if not name.startswith(inside):
            yield f"The server does not know the {kind}'s field {name}, and would drop it."


def _has_more_than_the_file(written: Workload, merged: Json) -> bool:
    templates = written.template(), stored_template(written, merged)
    for template in templates:
        set_template_defaults(template)
    return bool(templates[0]["spec"] != templates[1]["spec"])
