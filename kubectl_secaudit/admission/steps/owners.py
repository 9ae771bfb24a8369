"""The steps before the pod: a file's own create or update, and the ReplicaSet or Job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_secaudit.admission.chain import (
    hooks_in_namespace,
    mutators_of,
    selecting_hooks,
    selecting_mutators,
    unread_hooks,
)
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest, creation
from kubectl_secaudit.admission.failures import classify
from kubectl_secaudit.admission.options import AdmissionOptions
from kubectl_secaudit.admission.steps.sender import Sender
from kubectl_secaudit.admission.submission import field_prefix, stored_template, warned_fields
from kubectl_secaudit.admission.trace import Step
from kubectl_secaudit.apiserver.defaults import set_template_defaults
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import builtin, guess
from kubectl_secaudit.model.objects import Json, annotations_of, controller_of, labels_of
from kubectl_secaudit.model.reason_codes import AssumptionCode, ReasonCode
from kubectl_secaudit.model.results import Subject
from kubectl_secaudit.workloads.apply import applied_workload, is_deleted_first
from kubectl_secaudit.workloads.controllers import direct_owner, standing_for
from kubectl_secaudit.workloads.kinds import POD, REPLICA_SET
from kubectl_secaudit.workloads.workload import Workload

# The server quotes all of a Job's immutable template, or a diff of a Pod, which runs to pages.
_WHOLE_TEMPLATE = re.compile(
    r"(?<=spec\.template: )Invalid value: .*?: (?=field is immutable)|\n(?:@@|\s+core\.PodSpec).*",
    re.DOTALL,
)
_REVISION_ANNOTATIONS = ("deployment.kubernetes.io/revision", "rollout.argoproj.io/revision")


@dataclass(frozen=True, slots=True)
class PodOwner:
    """The object that submits the pods, with the template that admission has left in it."""

    # For a Pod, the Pod itself.
    object: Json
    # Whether a webhook that looks it up will find it.
    exists: bool
    steps: tuple[Step, ...]
    # Set if `object` has the name of a live ReplicaSet or Job: itself under its made-up name.
    made_up: Json | None = None


class OwnerSteps:
    """Thread-safe."""

    def __init__(self, view: ClusterView, sender: Sender, options: AdmissionOptions) -> None:
        self._view = view
        self._sender = sender
        self._as_controller = options.as_controller

    def pod_owner(self, workload: Workload, namespace: str) -> PodOwner:
        """Take a workload as far as its pod, in its own namespace or in a stand-in."""
        steps: list[Step] = []
        uid = None
        if not workload.live:
            own, uid = self._own_write(workload, namespace)
            steps += filter(None, [own])
            if own and own.request.reply and workload.kind is not POD:
                stored = stored_template(workload, own.request.reply)
                workload = workload.with_template(stored) if stored.get("spec") else workload
        if workload.kind is POD:
            return PodOwner(workload.object(), True, tuple(steps))
        uid = uid or workload.object()["metadata"].get("uid")
        owner = direct_owner(workload, uid)
        if not workload.kind.intermediate:
            return PodOwner(owner, uid is not None, tuple(steps))
        if between := self._in_between(workload, owner, namespace, owner_exists=uid is not None):
            steps.append(between)
            if between.holder and between.request.reply:
                template = stored_template(between.holder, between.request.reply)
                owner = {**owner, "spec": {**owner["spec"], "template": template}}
        real = self._newest_owned(owner, uid, namespace) if uid else None
        if real is None:
            return PodOwner(owner, False, tuple(steps))
        return PodOwner(
            standing_for(owner, real, workload.kind.hash_label), True, tuple(steps), owner
        )

    def _own_write(self, workload: Workload, namespace: str) -> tuple[Step | None, str | None]:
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
            return self._created(
                workload, create, is_new=self._is_updatable(workload, create)
            ), None
        # What admission put into a template that can never change must stay there.
        keeps_template = workload.kind is POD or (
            not workload.kind.has_mutable_template and bool(selecting_mutators(self._view, create))
        )
        merged = applied_workload(live, workload, keeps_template=keeps_template)
        update = WriteRequest(create.resource, namespace, merged, old=live)
        step = self._unless_forbidden(workload, self._sender.send(update), create)
        return step, live["metadata"]["uid"]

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

    def _in_between(
        self, workload: Workload, obj: Json, namespace: str, *, owner_exists: bool
    ) -> Step | None:
        """The step of the ReplicaSet or Job, if any webhook or policy would see it."""
        resource = builtin(obj["kind"])
        # The probe's pods have a made-up Deployment, which is not whole.
        if resource.kind == REPLICA_SET.name and "selector" not in obj["spec"]:
            return None
        user = workload.kind.own_controller_account if self._as_controller else None
        request = creation(resource, namespace, obj, user)
        del request.sent["metadata"]["uid"]
        on_update = self._only_on_update(request)
        if not (selecting_hooks(self._view, request) or on_update):
            return None
        subject = Subject(namespace, obj["kind"], obj["metadata"]["name"], obj["apiVersion"])
        step = self._sender.send(request, owner_exists=owner_exists)
        step = _with_failure_explained(
            step, f"The {obj['kind']} that the {workload.subject.kind} creates"
        )
        if on_update:
            step = step.assuming(
                AssumptionCode.STEP_NOT_OBSERVED,
                f"{', '.join(on_update)} may change the ReplicaSet later, when it is scaled.",
            )
        return replace(step, holder=Workload.of(subject, request.sent, live=False))

    def _only_on_update(self, request: WriteRequest) -> list[str]:
        """A rollout scales its new ReplicaSet, so a mutator of updates can change later pods."""
        if request.resource.kind != REPLICA_SET.name:
            return []
        on_create = mutators_of(self._view, request.resource)
        on_update = selecting_hooks(self._view, replace(request, old=request.sent))
        return [each.name for each in on_update if each.is_mutating and each not in on_create]

    def _newest_owned(self, like: Json, owner_uid: str, namespace: str) -> Json | None:
        """A live ReplicaSet or Job of the workload, for webhooks that look a pod's owner up."""
        hooks = hooks_in_namespace(self._view, builtin(POD.name), namespace)
        if not (any(hook.type == "webhook" for hook in hooks) or unread_hooks(self._view)):
            return None
        resource = builtin(like["kind"])

        def read() -> dict[str, Json]:
            listed = self._view.stream(resource, namespace, metadata_only=True)
            return {
                owner["uid"]: _identity(obj)
                for obj in sorted(listed, key=_age)
                if (owner := controller_of(obj)) and "deletionTimestamp" not in obj["metadata"]
            }

        return (self._view.optional(("owned", resource, namespace), read) or {}).get(owner_uid)


def _age(obj: Json) -> tuple[int, str, str]:
    """Sorts oldest first. A rollback gives an old ReplicaSet the newest revision."""
    revisions = (annotations_of(obj).get(key, "") for key in _REVISION_ANNOTATIONS)
    revision = max((int(each) for each in revisions if each.isdecimal()), default=0)
    return revision, obj["metadata"].get("creationTimestamp", ""), obj["metadata"]["name"]


def _identity(obj: Json) -> Json:
    metadata = obj["metadata"]
    return {"name": metadata["name"], "uid": metadata["uid"], "labels": labels_of(obj)}


def _as_own(step: Step, workload: Workload) -> Step:
    return replace(
        _with_failure_explained(step, f"The {workload.subject.kind} itself"), holder=workload
    )


def _with_failure_explained(step: Step, what: str) -> Step:
    """Say what a failure of this step means. The pod can be checked even if this step cannot."""
    failure, request = step.failure, step.request
    if failure is None:
        return step
    # Under its own name it had passed admission, so only the made-up name can be at fault.
    is_due_to_name = step.taken_name is not None and failure.status == "denied"
    if is_due_to_name or failure.code in (ReasonCode.FORBIDDEN, ReasonCode.QUOTA_FULL):
        return replace(step, failure=None, calls=()).assuming(
            AssumptionCode.STEP_NOT_OBSERVED,
            f"Cannot create {request.resource.plural} as a dry-run ({failure.code}), so what "
            f"admission does to the {request.resource.kind} itself was not seen.",
        )
    effect = "would not be accepted" if failure.status == "denied" else "was not checked"
    reason = _WHOLE_TEMPLATE.sub("", failure.reason)
    return replace(step, failure=replace(failure, reason=f"{what} {effect}: {reason}"))


def owner_notes(step: Step) -> Iterator[str]:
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
