"""The admission requests that one object stands for, as a pack's policies need them."""

from dataclasses import dataclass

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.review import Review, creation_request
from kubectl_secaudit.apiserver.matching import Matcher
from kubectl_secaudit.audit.audited import AuditedObject
from kubectl_secaudit.audit.packs.cel.surroundings import RequestBuilder
from kubectl_secaudit.model.objects import Json

_UPDATE = {
    "operation": "UPDATE",
    "options": {"apiVersion": "meta.k8s.io/v1", "kind": "UpdateOptions"},
}


@dataclass(frozen=True, slots=True)
class Needs:
    """What policies read that costs a request to the cluster."""

    namespace: bool
    user: bool
    old_object: bool

    @classmethod
    def of(cls, *specs: Json) -> "Needs":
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


class Requests:
    def __init__(
        self,
        audited: AuditedObject,
        obj: Json,
        surroundings: RequestBuilder,
        needs: Needs,
        *,
        of_pod: bool,
    ) -> None:
        self._object = obj
        self._surroundings = surroundings
        # Controllers only ever create pods, and nothing is about to update a live object.
        self._is_applied = not audited.is_live and (audited.is_pod or not of_pod)
        self._can_be_updated = audited.is_pod or not of_pod
        user = surroundings.user(audited, of_pod=of_pod) if needs.user else None
        self._request = creation_request(obj, surroundings.plural(obj), user)
        self._namespaces: list[Json | None] = [None]
        # Why the namespace is not known, if it is not.
        self.namespace_hint = ""
        if needs.namespace and audited.subject.namespace:
            self._namespaces, self.namespace_hint = surroundings.namespaces(
                audited.subject.namespace
            )
        self._creations = self._reviews(self._request)
        self.old_object: Json | None = None

    def reviews(self, spec: Json, needs: Needs) -> list[Review]:
        """A creation, unless the policy tells updates apart and this is one. May raise."""
        if not (needs.old_object and self._can_be_updated):
            return self._creations
        unchanged = self._updates(self._object)
        if not may_match(unchanged, spec):
            return self._creations
        if self._is_applied and self._surroundings.has_cluster:
            self.old_object = self._surroundings.existing(self._object)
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
