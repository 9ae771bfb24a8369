"""What an admission request holds besides its object: resource, user, namespace, old object."""

from dataclasses import replace
from functools import partial

from kubectl_secaudit.audit.cases import Case
from kubectl_secaudit.audit.context import Context
from kubectl_secaudit.audit.packs.cel.defaults import as_stored
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.resources import Resource, builtin, guess
from kubectl_secaudit.model.objects import Json, annotations_of, clone, dig, labels_of
from kubectl_secaudit.workloads.controllers import controller_account
from kubectl_secaudit.workloads.kinds import group_of, is_custom
from kubectl_secaudit.workloads.workload import Workload

_CONTROLLER_GROUPS = [
    "system:serviceaccounts",
    "system:serviceaccounts:kube-system",
    "system:authenticated",
]


class Surroundings:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._cluster = context.cluster
        self.has_cluster = context.cluster is not None
        self._written_namespaces: dict[str, Json] = {}
        self._plurals: dict[tuple[str, str], str] = {}
        for manifest in context.targets.others:
            obj = manifest.object
            if (obj["apiVersion"], obj["kind"]) == ("v1", "Namespace"):
                self._written_namespaces[manifest.subject.name] = as_stored(clone(obj))
            elif obj["kind"] == "CustomResourceDefinition":
                defined = str(dig(obj, "spec", "group")), str(dig(obj, "spec", "names", "kind"))
                self._plurals[defined] = str(dig(obj, "spec", "names", "plural"))

    def plural(self, obj: Json) -> str:
        return self._resource(obj).plural

    def _resource(self, obj: Json) -> Resource:
        """The input's CRDs come last, or one could rename a kind out of a policy's rules."""
        kind = obj["apiVersion"], obj["kind"]
        guessed = guess(*kind)
        if not is_custom(obj):
            return guessed
        served = self._cluster.resource_for(*kind) if self._cluster else None
        plural = self._plurals.get((group_of(obj), obj["kind"]), guessed.plural)
        return served or replace(guessed, plural=plural)

    def user(self, case: Case, *, of_pod: bool) -> Json | None:
        """Who would send the request; None where that is not known."""
        if of_pod and not case.is_pod and isinstance(case.target, Workload):
            account = controller_account(case.target)
            return {"username": account, "groups": _CONTROLLER_GROUPS} if account else None
        try:
            return self._cluster.whoami() if self._cluster else None
        except ClusterError:
            return None

    def namespaces(self, name: str) -> tuple[list[Json | None], str]:
        """The namespace as it is, and as the input would leave it; or None, and why."""
        written = self._written_namespaces.get(name)
        unknown = f"Add the Namespace {name} to the input."
        try:
            live = self._get(builtin("Namespace"), name, None)
        except ClusterError as error:
            return [None], str(error)
        if live is None:
            return [written], "" if written else unknown
        if written is None:
            return [live], ""
        # The update may be refused for the Namespace and go through for the rest, so both count.
        applied = {
            "labels": labels_of(live) | labels_of(written),
            "annotations": annotations_of(live) | annotations_of(written),
        }
        metadata = live["metadata"] | {key: value for key, value in applied.items() if value}
        return [live] if metadata == live["metadata"] else [live, live | {"metadata": metadata}], ""

    def existing(self, obj: Json) -> Json | None:
        """The object that applying this one would update. Raises ClusterError."""
        name, namespace = (dig(obj, "metadata", key) for key in ("name", "namespace"))
        return self._get(self._resource(obj), name, namespace) if name else None

    def _get(self, resource: Resource, name: str, namespace: str | None) -> Json | None:
        cluster = self._cluster
        if cluster is None:
            return None

        try:
            key = (resource, name, namespace)
            return self._context.once.get(key, partial(cluster.get, *key))
        except ApiError as error:
            if error.status == 404:
                return None
            raise
