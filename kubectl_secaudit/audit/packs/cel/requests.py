"""Builds the admission requests that a pack's policies see for an object."""

from dataclasses import dataclass, replace

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.review import Review, creation_request
from kubectl_secaudit.apiserver.matching import Matcher
from kubectl_secaudit.audit.audited import AuditedObject
from kubectl_secaudit.audit.pack import Context
from kubectl_secaudit.audit.packs.cel.defaults import as_stored
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.kube.resources import Resource, builtin, guess
from kubectl_secaudit.model.objects import Json, clone, dig
from kubectl_secaudit.workloads.kinds import group_of, is_custom
from kubectl_secaudit.workloads.workload import Workload

_CONTROLLER_GROUPS = [
    "system:serviceaccounts",
    "system:serviceaccounts:kube-system",
    "system:authenticated",
]
_UPDATE = {
    "operation": "UPDATE",
    "options": {"apiVersion": "meta.k8s.io/v1", "kind": "UpdateOptions"},
}


class RequestBuilder:
    """Looks up what a request holds besides its object: resource, user, namespace, old object."""

    def __init__(self, context: Context) -> None:
        self._view = context.view
        self.has_cluster = not context.view.is_offline
        self._plurals: dict[tuple[str, str], str] = {}
        for manifest in context.targets.others:
            obj = manifest.object
            if obj["kind"] == "CustomResourceDefinition":
                defined = str(dig(obj, "spec", "group")), str(dig(obj, "spec", "names", "kind"))
                self._plurals[defined] = str(dig(obj, "spec", "names", "plural"))

    def resource(self, obj: Json) -> Resource:
        """Prefer the cluster's name, or an input CRD could rename a kind to evade a policy."""
        kind = obj["apiVersion"], obj["kind"]
        guessed = guess(*kind)
        if not is_custom(obj):
            return guessed
        served = self._view.cluster.resource_for(*kind) if self.has_cluster else None
        plural = self._plurals.get((group_of(obj), obj["kind"]), guessed.plural)
        return served or replace(guessed, plural=plural)

    def user(self, audited: AuditedObject, *, of_pod: bool) -> Json | None:
        """Return the user who would send the request, or None if that is not known."""
        if of_pod and not audited.is_pod and isinstance(audited.target, Workload):
            account = audited.target.kind.controller_account
            return {"username": account, "groups": _CONTROLLER_GROUPS} if account else None
        try:
            return self._view.cluster.whoami() if self.has_cluster else None
        except ClusterError:
            return None

    def namespaces(self, name: str) -> tuple[list[Json | None], str]:
        """Return the Namespace as it is and as the input would leave it, or [None] and a hint."""
        try:
            live = self._view.get(builtin("Namespace"), name)
            applied = self._view.as_applied("Namespace", name)
        except ClusterError as error:
            return [None], str(error)
        if applied is None:
            return [None], f"Add the Namespace {name} to the input."
        if live is None:
            return [as_stored(clone(applied))], ""
        # An apply may fail for the Namespace and succeed for the other objects, so both count.
        return [live] if applied == live else [live, applied], ""

    def existing(self, obj: Json) -> Json | None:
        """Return the live object that applying this one would update. Raises ClusterError."""
        name, namespace = (dig(obj, "metadata", key) for key in ("name", "namespace"))
        return self._view.get(self.resource(obj), name, namespace) if name else None


@dataclass(frozen=True, slots=True)
class RequestNeeds:
    """Which inputs the policies read, of those that cost a request to the cluster."""

    namespace: bool
    user: bool
    old_object: bool

    @classmethod
    def of(cls, *specs: Json) -> "RequestNeeds":
        text = str(specs)
        operations = [
            set(rule["operations"])
            for spec in specs
            for rule in spec["matchConstraints"]["resourceRules"]
        ]
        return cls(
            namespace="namespaceObject" in text
            or any(spec["matchConstraints"].get("namespaceSelector") for spec in specs),
            user="userInfo" in text,
            old_object="oldObject" in text
            or "request.operation" in text
            or any("UPDATE" in listed and "CREATE" not in listed for listed in operations),
        )


class ObjectRequests:
    """The admission requests for one object or pod: its creation, or its update."""

    def __init__(
        self,
        audited: AuditedObject,
        obj: Json,
        builder: RequestBuilder,
        needs: RequestNeeds,
        *,
        of_pod: bool,
    ) -> None:
        self._object = obj
        self._builder = builder
        # A controller creates its pods and never updates them. Only a file's object is applied.
        self._can_be_updated = audited.is_pod or not of_pod
        self._is_applied = not audited.is_live and self._can_be_updated
        user = builder.user(audited, of_pod=of_pod) if needs.user else None
        self.resource = builder.resource(obj)
        self._request = creation_request(obj, self.resource.plural, user)
        self._namespaces: list[Json | None] = [None]
        # Why the namespace is not known, if it is not.
        self.namespace_hint = ""
        if needs.namespace and audited.subject.namespace:
            self._namespaces, self.namespace_hint = builder.namespaces(audited.subject.namespace)
        self._creations = self._reviews(self._request)
        self.old_object: Json | None = None

    def reviews(self, spec: Json, needs: RequestNeeds) -> list[Review]:
        """Return an update if the policy treats updates differently and this is one.

        Otherwise return a creation. Raises ClusterError if the old object cannot be read.
        """
        if not (needs.old_object and self._can_be_updated):
            return self._creations
        unchanged = self._updates(self._object)
        if not may_match(unchanged, spec):
            return self._creations
        if self._is_applied and self._builder.has_cluster:
            self.old_object = self._builder.existing(self._object)
            return self._updates(self.old_object) if self.old_object else self._creations
        return self._creations if may_match(self._creations, spec) else unchanged

    def _updates(self, old: Json) -> list[Review]:
        return self._reviews({**self._request, **_UPDATE, "oldObject": old})

    def _reviews(self, request: Json) -> list[Review]:
        return [Review(self._object, request, namespace) for namespace in self._namespaces]


def may_match(reviews: list[Review], spec: Json) -> bool:
    try:
        return any(
            review.matches(Matcher.of_policy(spec["matchConstraints"])) for review in reviews
        )
    except CelError:
        return True
