"""One dry-run create: what was sent, as whom, and what came back."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_secaudit.admission.refusals import Refusal, classify
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

# Leaves room for the server's suffix within the shortest limit on a name, a CronJob's 52.
_LONGEST_PREFIX = 40


@dataclass(frozen=True, slots=True)
class DryRun:
    resource: Resource
    namespace: str
    sent: Json
    as_user: str | None
    reply: Json | None = None
    refusal: Refusal | None = None
    warnings: tuple[str, ...] = ()
    # The fields that failed validation, each with the server's `field`, `reason` and `message`.
    causes: tuple[Json, ...] = ()
    audit_id: str | None = None

    @property
    def code(self) -> ReasonCode | None:
        return self.refusal.code if self.refusal else None


def dry_run(
    cluster: Cluster,
    resource: Resource,
    namespace: str,
    obj: Json,
    as_user: str | None = None,
    spare_names: Sequence[str] = (),
) -> DryRun:
    """Submit an object, stepping round the two refusals that say nothing about it.

    If its name is taken it gets a spare one, and in the end a generated one.
    """
    attempt = _attempt(cluster, resource, namespace, obj, as_user)
    if attempt.code == ReasonCode.OWNER_FORBIDDEN:
        attempt = _attempt(cluster, resource, namespace, _without_owner_block(obj), as_user)
    for name in (*spare_names, None):
        if attempt.code == ReasonCode.NAME_TAKEN:
            attempt = _attempt(cluster, resource, namespace, _renamed(attempt.sent, name), as_user)
    return attempt


def _attempt(
    cluster: Cluster, resource: Resource, namespace: str, obj: Json, as_user: str | None
) -> DryRun:
    obj = {**obj, "metadata": {**obj["metadata"], "namespace": namespace}}
    request = (resource, namespace, obj, as_user)
    try:
        reply = cluster.dry_run_create(resource, namespace, obj, as_user=as_user)
    except ApiError as error:
        return DryRun(*request, None, classify(error), error.warnings, error.causes, error.audit_id)
    except ClusterError as error:
        return DryRun(*request, refusal=classify(error))
    return DryRun(*request, reply.object, warnings=reply.warnings, audit_id=reply.audit_id)


def _renamed(obj: Json, new_name: str | None) -> Json:
    metadata = dict(obj["metadata"])
    if new_name:
        return {**obj, "metadata": {**metadata, "name": new_name}}
    name = metadata.pop("name", "")
    metadata.setdefault("generateName", f"{name[:_LONGEST_PREFIX].rstrip('.-')}-")
    return {**obj, "metadata": metadata}


def _without_owner_block(obj: Json) -> Json:
    owners = [
        {key: value for key, value in owner.items() if key != "blockOwnerDeletion"}
        for owner in obj["metadata"].get("ownerReferences", ())
    ]
    return {**obj, "metadata": {**obj["metadata"], "ownerReferences": owners}}
