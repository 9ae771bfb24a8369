"""Decides which requests a webhook or an admission policy selects, as the API server does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kubectl_secaudit.apiserver.selectors import meets, requirements, selects
from kubectl_secaudit.model.objects import Json, dig, labels_of
from kubectl_secaudit.model.wellknown import NAMESPACE_NAME_LABEL

# Resources that are served at one version only, so that no other is equivalent to it.
_SINGLE_VERSION_GROUPS = ("", "apps", "batch", "policy", "rbac.authorization.k8s.io")


class Attributes(NamedTuple):
    """The parts of a request that rules select on."""

    group: str
    version: str
    # The plural, with any subresource: `pods/status`.
    resource: str
    operation: str = "CREATE"
    namespaced: bool = True
    # None asks whether the request matches under at least one name.
    name: str | None = None


@dataclass(frozen=True, slots=True)
class Matcher:
    """The rules and selectors of a webhook, a policy's matchConstraints or a binding."""

    # None stands for every resource.
    rules: Sequence[Json] | None
    excluded_rules: Sequence[Json]
    # Whether a rule for another version of the resource counts too (matchPolicy).
    equivalent: bool
    # Each selector as one list of matchExpressions.
    namespace_selector: list[Json]
    object_selector: list[Json]

    @classmethod
    def of_webhook(cls, webhook: Json) -> "Matcher":
        return replace(cls.of_policy(webhook), rules=webhook.get("rules") or ())

    @classmethod
    def of_policy(cls, match_resources: Json | None) -> "Matcher":
        match = match_resources or {}
        return cls(
            match.get("resourceRules") or None,
            match.get("excludeResourceRules") or (),
            match.get("matchPolicy") != "Exact",
            requirements(match.get("namespaceSelector")),
            requirements(match.get("objectSelector")),
        )

    def covers(self, request: Attributes) -> bool:
        """Whether the rules cover a request."""
        included = self.rules is None or any(
            self._fits(rule, request) and (request.name is None or _names(rule, request.name))
            for rule in self.rules
        )
        return included and not any(
            self._fits(rule, request) and _names(rule, request.name) for rule in self.excluded_rules
        )

    def selects_object(self, *label_sets: Mapping[str, str]) -> bool:
        """Whether the objectSelector holds for these labels, or for some mix of them."""
        return all(
            any(meets(requirement, labels) for labels in label_sets)
            for requirement in self.object_selector
        )

    def selects_namespace(self, name: str, labels: Mapping[str, str] | None) -> bool | None:
        """Whether the namespaceSelector holds. None if it needs labels that are not known."""
        known = [
            requirement
            for requirement in self.namespace_selector
            if labels is not None or requirement.get("key") == NAMESPACE_NAME_LABEL
        ]
        all_labels = {NAMESPACE_NAME_LABEL: name, **(labels or {})}
        if not all(meets(requirement, all_labels) for requirement in known):
            return False
        return True if len(known) == len(self.namespace_selector) else None

    def matches(
        self, request: Json, objects: Sequence[Json], namespace: Json | None
    ) -> bool | None:
        """Whether an AdmissionRequest is selected. None if that needs the unknown `namespace`.

        An update has two `objects`, the new and the old, and either may be the one selected.
        """
        attributes = _attributes(request)
        selected = [obj for obj in objects if self.selects_object(labels_of(obj))]
        if not (selected and self.covers(attributes)):
            return False
        if attributes.namespaced:
            labels = None if namespace is None else labels_of(namespace)
            return self.selects_namespace(request["namespace"], labels)
        if _is_namespace(request):
            name = request.get("name", "")
            return any(self.selects_namespace(name, labels_of(obj)) for obj in selected)
        return True

    def _fits(self, rule: Json, request: Attributes) -> bool:
        any_version = self.equivalent and request.group not in _SINGLE_VERSION_GROUPS
        return (
            _lists(rule.get("operations"), request.operation)
            and _lists(rule.get("apiGroups"), request.group)
            and (any_version or _lists(rule.get("apiVersions"), request.version))
            and any(_covers(pattern, request.resource) for pattern in rule.get("resources") or ())
            and (rule.get("scope") or "*")
            in ("*", "Namespaced" if request.namespaced else "Cluster")
        )


def bound_params(
    reference: Json, candidates: Iterable[Json], request_namespace: str | None = None
) -> list[Json]:
    """The objects of a policy's paramKind that a binding's paramRef selects.

    With `request_namespace`, the server's choice of namespace is made too: the paramRef's, or else
    the request's. A file's object that names none counts, unless a namesake is in that namespace.
    """
    if name := reference.get("name"):
        found = [obj for obj in candidates if dig(obj, "metadata", "name") == name]
    else:
        found = [obj for obj in candidates if selects(reference.get("selector"), labels_of(obj))]
    if request_namespace is None:
        return found
    namespace = reference.get("namespace") or request_namespace
    placed = [obj for obj in found if dig(obj, "metadata", "namespace") == namespace]
    names = [dig(obj, "metadata", "name") for obj in placed]
    unplaced = (obj for obj in found if not dig(obj, "metadata", "namespace"))
    return placed + [obj for obj in unplaced if dig(obj, "metadata", "name") not in names]


def _attributes(request: Json) -> Attributes:
    target = request["resource"]
    return Attributes(
        target.get("group") or "",
        target["version"],
        "/".join(filter(None, (target["resource"], request.get("subResource")))),
        request["operation"],
        bool(request.get("namespace")) and not _is_namespace(request),
        request.get("name", ""),
    )


def _is_namespace(request: Json) -> bool:
    target = request["resource"]
    return not target.get("group") and target["resource"] == "namespaces"


def _names(rule: Json, name: str | None) -> bool:
    return not rule.get("resourceNames") or name in rule["resourceNames"]


def _lists(values: Sequence[str] | None, value: str) -> bool:
    return values is not None and (value in values or "*" in values)


def _covers(pattern: str, resource: str) -> bool:
    wanted, _, wanted_sub = pattern.partition("/")
    actual, _, actual_sub = resource.partition("/")
    return wanted in ("*", actual) and wanted_sub in ("*", actual_sub)
