"""What an admission request holds besides its object: resource, user, namespace, old object."""

from dataclasses import replace

from kubectl_secaudit.audit.audited import AuditedObject
from kubectl_secaudit.audit.context import Context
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


class RequestBuilder:
    def __init__(self, context: Context) -> None:
        self._view = context.view
        self._cluster = None if context.view.is_offline else context.view.cluster
        self.has_cluster = not context.view.is_offline
        self._plurals: dict[tuple[str, str], str] = {}
        for manifest in context.targets.others:
            obj = manifest.object
            if obj["kind"] == "CustomResourceDefinition":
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

    def user(self, audited: AuditedObject, *, of_pod: bool) -> Json | None:
        """Who would send the request; None where that is not known."""
        if of_pod and not audited.is_pod and isinstance(audited.target, Workload):
            account = audited.target.kind.controller_account
            return {"username": account, "groups": _CONTROLLER_GROUPS} if account else None
        try:
            return self._cluster.whoami() if self._cluster else None
        except ClusterError:
            return None

    def namespaces(self, name: str) -> tuple[list[Json | None], str]:
        """The namespace as it is, and as the input would leave it; or None, and why."""
        try:
            live = self._view.get(builtin("Namespace"), name)
            applied = self._view.as_applied("Namespace", name)
        except ClusterError as error:
            return [None], str(error)
        if applied is None:
            return [None], f"Add the Namespace {name} to the input."
        if live is None:
            return [as_stored(clone(applied))], ""
        # The update may be denied for the Namespace and go through for the rest, so both count.
        return [live] if applied == live else [live, applied], ""

    def existing(self, obj: Json) -> Json | None:
        """The object that applying this one would update. Raises ClusterError."""
        name, namespace = (dig(obj, "metadata", key) for key in ("name", "namespace"))
        return self._view.get(self._resource(obj), name, namespace) if name else None
