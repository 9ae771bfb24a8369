"""Sends one object to the API server as a dry-run."""

import time
from dataclasses import dataclass, field, replace
from typing import Literal

from kubectl_secaudit.admission.failures import Failure, classify
from kubectl_secaudit.kube.cluster import Cluster, DryRunReply
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.resources import Resource
from kubectl_secaudit.model.objects import Json, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode
from kubectl_secaudit.workloads.apply import merge_patch

Operation = Literal["CREATE", "UPDATE"]


@dataclass(frozen=True, slots=True)
class WriteRequest:
    """One request to create or update an object, and the server's answer.

    It is a dry-run that this run made, or the real request that made a running pod.
    """

    resource: Resource
    namespace: str
    # The whole object, for an update too.
    sent: Json
    # The user that was impersonated, if any.
    as_user: str | None = None
    reply: Json | None = None
    failure: Failure | None = None
    warnings: tuple[str, ...] = ()
    # The fields that failed validation, each with the server's `field`, `reason` and `message`.
    causes: tuple[Json, ...] = ()
    audit_id: str | None = None
    # For an update: the live object.
    old: Json | None = None
    seconds: float = field(default=0.0, compare=False)

    @property
    def code(self) -> ReasonCode | None:
        return self.failure.code if self.failure else None

    @property
    def operation(self) -> Operation:
        return "UPDATE" if self.old else "CREATE"

    @property
    def label_sets(self) -> list[dict[str, str]]:
        """The labels that an objectSelector may have seen."""
        return [labels_of(obj) for obj in (self.sent, self.reply, self.old) if obj]

    def unsent(self, obj: Json | None = None) -> "WriteRequest":
        """The same request with no answer, or the same for another object."""
        sent = obj or self.sent
        return WriteRequest(self.resource, self.namespace, sent, self.as_user, old=self.old)


def creation(
    resource: Resource, namespace: str, obj: Json, as_user: str | None = None
) -> WriteRequest:
    obj = {**obj, "metadata": {**obj["metadata"], "namespace": namespace}}
    return WriteRequest(resource, namespace, obj, as_user)


def dry_run(cluster: Cluster, resource: Resource, namespace: str, obj: Json) -> WriteRequest:
    """Dry-run a create that is no step of a workload, such as a test of a feature gate."""
    return send(cluster, creation(resource, namespace, obj))


def send(cluster: Cluster, request: WriteRequest) -> WriteRequest:
    """The request with its answer. A fault of the cluster's is in `failure`, and is not raised."""
    started = time.monotonic()
    try:
        reply = _exchange(cluster, request)
    except ApiError as error:
        return replace(
            request,
            failure=classify(error),
            warnings=error.warnings,
            causes=error.causes,
            audit_id=error.audit_id,
            seconds=time.monotonic() - started,
        )
    except ClusterError as error:
        return replace(request, failure=classify(error), seconds=time.monotonic() - started)
    return replace(
        request,
        reply=reply.object,
        warnings=reply.warnings,
        audit_id=reply.audit_id,
        seconds=time.monotonic() - started,
    )


def _exchange(cluster: Cluster, request: WriteRequest) -> DryRunReply:
    resource, namespace, obj = request.resource, request.namespace, request.sent
    if request.old is None:
        return cluster.dry_run_create(resource, namespace, obj, as_user=request.as_user)
    patch = merge_patch(request.old, obj)
    return cluster.dry_run_update(resource, namespace, obj["metadata"]["name"], patch)
