"""The one door to a cluster. It reads, dry-runs and asks; it has no way to persist anything."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from kubectl_secaudit.kube import listing, server_info, trace
from kubectl_secaudit.kube.bodies import json_object
from kubectl_secaudit.kube.errors import ApiError
from kubectl_secaudit.kube.once import Once
from kubectl_secaudit.kube.options import ConnectionOptions
from kubectl_secaudit.kube.parallel import Progress, parallel_map
from kubectl_secaudit.kube.profile import Profile, context_namespace, select_profile
from kubectl_secaudit.kube.resources import BUILTINS, Resource, builtin, find_named
from kubectl_secaudit.model.objects import Json, dig

if TYPE_CHECKING:
    from kubectl_secaudit.kube.session import Parser

T = TypeVar("T")
R = TypeVar("R")

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


@dataclass(frozen=True, slots=True)
class DryRunReply:
    object: Json
    warnings: tuple[str, ...]
    audit_id: str


def connect(options: ConnectionOptions) -> Cluster:
    """Reads the kubeconfig. Nothing is dialled, and no credential plugin runs, until a request."""
    trace.enable(options.verbose)
    return Cluster(select_profile(options), options)


def configured_namespace(options: ConnectionOptions) -> str:
    """-n, else the context's, else "default". Needs no kubeconfig."""
    return options.namespace or context_namespace(options)


class Cluster:
    """Thread-safe. Every method that asks the server may raise ClusterError."""

    def __init__(self, profile: Profile, options: ConnectionOptions) -> None:
        # Imported here, so that a run with no cluster loads no HTTP or TLS code.
        from kubectl_secaudit.kube.discovery import Discovery
        from kubectl_secaudit.kube.session import Session
        from kubectl_secaudit.kube.webhooks import ServiceWebhooks

        self.context_namespace = profile.context_namespace
        self.namespace = options.namespace or profile.context_namespace
        self._concurrency = options.concurrency
        self._session = Session(profile, options)
        self._discovery = Discovery(self._session)
        self._webhooks = ServiceWebhooks(self._session)
        self._once = Once()

    def version(self) -> tuple[int, int]:
        version: tuple[int, int] = self._once.get(
            "version", lambda: self._session.get("/version", server_info.parse_version)
        )
        return version

    def feature_gates(self) -> Mapping[str, bool] | None:
        """None when the server's metrics may not be read, or do not tell."""
        return self._once.get("gates", self._read_feature_gates)

    def _read_feature_gates(self) -> Mapping[str, bool] | None:
        try:
            gates = self._session.get("/metrics", server_info.parse_feature_gates, accept="*/*")
        except ApiError as error:
            if error.status in (403, 404):
                return None
            raise
        return gates or None

    def get(self, resource: Resource, name: str, namespace: str | None = None) -> Json:
        path = resource.path(namespace or self.namespace, name)
        obj: Json = self._session.get(path, _expecting(resource))
        return obj

    def list(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        selector: str | None = None,
        field_selector: str | None = None,
        metadata_only: bool = False,
    ) -> Iterator[Json]:
        """With no namespace, across all of them. A page is fetched when it is reached."""
        path = resource.path(namespace)
        accept = _METADATA_ONLY if metadata_only else "application/json"
        query = {
            "labelSelector": selector,
            "fieldSelector": field_selector,
            "limit": str(listing.PAGE_SIZE),
        }

        def fetch_page(token: str | None) -> Any:
            return self._session.get(path, listing.parse_page, query | {"continue": token}, accept)

        return listing.paged(resource, fetch_page)

    def dry_run_create(
        self, resource: Resource, namespace: str | None, obj: Json, *, as_user: str | None = None
    ) -> DryRunReply:
        """`as_user` takes the place of any other impersonation. A refusal is an ApiError."""
        path = resource.path(namespace or self.namespace)
        return DryRunReply(*self._session.dry_run(path, obj, _expecting(resource), as_user))

    def allowed(
        self,
        verb: str,
        resource: Resource,
        *,
        namespace: str | None = None,
        name: str | None = None,
        subresource: str | None = None,
        user: str | None = None,
        groups: Sequence[str] = (),
    ) -> bool:
        """Whether the caller, or else `user` with `groups`, has a right."""
        attributes = {
            "verb": verb,
            "group": resource.group,
            "resource": resource.plural,
            "namespace": namespace,
            "name": name,
            "subresource": subresource,
        }
        spec: Json = {"resourceAttributes": {k: v for k, v in attributes.items() if v}}
        kind = "SelfSubjectAccessReview"
        if user or groups:
            kind = "LocalSubjectAccessReview" if namespace else "SubjectAccessReview"
            spec |= {"user": user, "groups": tuple(groups)}
        return dig(self._review(kind, {"spec": spec}, namespace), "status", "allowed") is True

    def whoami(self, as_user: str | None = None) -> Json:
        """The `userInfo` that admission sees for this caller."""
        review = self._once.get(
            ("whoami", as_user), lambda: self._review("SelfSubjectReview", {}, as_user=as_user)
        )
        return dig(review, "status", "userInfo") or {}

    def _review(
        self, kind: str, body: Json, namespace: str | None = None, as_user: str | None = None
    ) -> Json:
        resource = builtin(kind)
        review = {"apiVersion": resource.api_version, "kind": kind, **body}
        return self.dry_run_create(resource, namespace, review, as_user=as_user).object

    def served(self, group: str, plural: str) -> Resource | None:
        """In its preferred version. None only when it is surely not served."""
        return self._discovery.served(group, plural)

    def serves_group(self, group: str) -> bool:
        return self._discovery.serves_group(group)

    def resolve(self, name: str) -> Resource:
        """A resource type as `kubectl get` takes it: `deploy`, `rollouts.argoproj.io`."""
        return find_named(name, BUILTINS) or self._discovery.resolve(name)

    def resource_for(self, api_version: str, kind: str) -> Resource | None:
        return self._discovery.resource_for(api_version, kind)

    def call_service_webhook(self, service: Json, review: Json, timeout: float) -> Json:
        """Send a dry-run AdmissionReview to a `clientConfig.service`. Raises WebhookCallError."""
        return self._webhooks.call(service, review, timeout)

    def map(
        self, function: Callable[[T], R], items: Sequence[T], progress: Progress | None = None
    ) -> builtins.list[R]:
        return parallel_map(function, items, self._concurrency, progress)


def _expecting(resource: Resource) -> Parser:
    def parse(body: bytes) -> Json | None:
        obj = json_object(body)
        return obj if dig(obj, "kind") == resource.kind else None

    return parse
