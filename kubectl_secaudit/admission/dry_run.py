"""Sends one object to the API server as a dry-run create."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_secaudit.admission.failures import Failure, classify
from kubectl_secaudit.kube.cluster import Cluster
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.objects import Json
from kubectl_secaudit.model.reason_codes import ReasonCode

# Leaves room for the server's suffix within the shortest limit on a name, a CronJob's 52.
_LONGEST_PREFIX = 40


@dataclass(frozen=True, slots=True)
class WriteRequest:
    """One request to create an object, and the server's answer.

    It is a dry-run that this run made, or the real request that made a running pod.
    """

    resource: Resource
    namespace: str
    sent: Json
    # The user that was impersonated, if any.
    as_user: str | None = None
    reply: Json | None = None
    failure: Failure | None = None
    warnings: tuple[str, ...] = ()
    # The fields that failed validation, each with the server's `field`, `reason` and `message`.
    causes: tuple[Json, ...] = ()
    audit_id: str | None = None

    @property
    def code(self) -> ReasonCode | None:
        return self.failure.code if self.failure else None


def dry_run(
    cluster: Cluster,
    resource: Resource,
    namespace: str,
    obj: Json,
    as_user: str | None = None,
    spare_names: Sequence[str] = (),
) -> WriteRequest:
    """Dry-run an object, and try again after the two failures that say nothing about it.

    If its name is taken, it gets each spare name in turn, and then a generated one. If the caller
    may not set blockOwnerDeletion, it is sent without that.
    """
    request = _send(cluster, resource, namespace, obj, as_user)
    if request.code == ReasonCode.OWNER_FORBIDDEN:
        request = _send(cluster, resource, namespace, _without_owner_block(obj), as_user)
    for name in (*spare_names, None):
        if request.code == ReasonCode.NAME_TAKEN:
            request = _send(cluster, resource, namespace, _renamed(request.sent, name), as_user)
    return request


def _send(
    cluster: Cluster, resource: Resource, namespace: str, obj: Json, as_user: str | None
) -> WriteRequest:
    obj = {**obj, "metadata": {**obj["metadata"], "namespace": namespace}}
    asked = (resource, namespace, obj, as_user)
    try:
        reply = cluster.dry_run_create(resource, namespace, obj, as_user=as_user)
    except ApiError as error:
        return WriteRequest(
            *asked, None, classify(error), error.warnings, error.causes, error.audit_id
        )
    except ClusterError as error:
        return WriteRequest(*asked, failure=classify(error))
    return WriteRequest(*asked, reply.object, warnings=reply.warnings, audit_id=reply.audit_id)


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
