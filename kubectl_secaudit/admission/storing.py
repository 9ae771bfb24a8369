"""A file's workload as the server would store it, after its own defaults, gates and webhooks."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_secaudit.admission.dry_run import DryRun, dry_run
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.admission.unknown import warned_fields
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.resources import guess
from kubectl_secaudit.model.objects import Json, clone, dig, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.workloads.controllers import JOB_NAME_LABELS, JOB_UID_LABELS
from kubectl_secaudit.workloads.workload import Workload, template_keys

# A custom resource's template gets no defaults, and its CRD may not be installed yet.
_STORED_API_VERSIONS = ("v1", "apps/v1", "batch/v1")
_GENERATED_JOB_LABELS = frozenset((*JOB_UID_LABELS, *JOB_NAME_LABELS))


def has_server_defaults(workload: Workload) -> bool:
    """Whether the server defaults and validates the template when it stores this kind."""
    return workload.subject.kind != "Pod" and workload.subject.api_version in _STORED_API_VERSIONS


def store(cluster: Cluster, workload: Workload, namespace: str) -> DryRun | None:
    """Dry-run the workload itself. None where there is nothing to learn from that."""
    subject = workload.subject
    if workload.live or not has_server_defaults(workload):
        return None
    return dry_run(cluster, guess(subject.api_version, subject.kind), namespace, workload.object())


def stored_template(workload: Workload, obj: Json) -> Json:
    """The template of a stored form of the workload, less the labels that hold a random uid."""
    template: Json = clone(dig(obj, *template_keys(workload.subject.kind)) or {})
    if workload.subject.kind == "Job":
        for key in _GENERATED_JOB_LABELS - labels_of(workload.template()).keys():
            labels_of(template).pop(key, None)
    return template


def storing_refusal(workload: Workload, stored: DryRun | None) -> Refusal | None:
    """What keeps a file's workload from passing, even though its pod does."""
    if stored is None or stored.refusal is None or _is_beside_the_point(stored):
        return None
    verdict = "would not be accepted" if stored.refusal.status == "denied" else "was not checked"
    reason = f"The {workload.subject.kind} itself {verdict}: {stored.refusal.reason}"
    return replace(stored.refusal, reason=reason)


def _is_beside_the_point(stored: DryRun) -> bool:
    """The pod can be checked without this right, and a made-up name may be what was refused."""
    is_denied = stored.refusal is not None and stored.refusal.status == "denied"
    is_renamed = "name" not in stored.sent["metadata"]
    return stored.code in (ReasonCode.FORBIDDEN, ReasonCode.QUOTA_FULL) or (
        is_denied and is_renamed
    )


def storing_notes(workload: Workload, stored: DryRun | None) -> Iterator[str]:
    if not stored:
        return
    kind = workload.subject.kind
    inside = ".".join(template_keys(kind)) + "."
    for field in warned_fields(stored.warnings):
        if not field.startswith(inside):
            yield f"The server does not know the {kind}'s field {field}, and would drop it."
    if _is_beside_the_point(stored):
        yield (
            f"Cannot create {stored.resource.plural} as a dry-run ({stored.code}), so webhooks "
            f"that change the {kind} itself were not seen."
        )
