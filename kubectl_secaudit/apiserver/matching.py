"""Which requests a webhook's or policy's rules select. Needs no CEL library."""

from collections.abc import Mapping, Sequence

from kubectl_secaudit.apiserver.selectors import selects
from kubectl_secaudit.model.objects import Json

# Resources that are served at one version only, so that no other is equivalent to it.
_SINGLE_VERSION_GROUPS = ("", "apps", "batch", "policy", "rbac.authorization.k8s.io")


def rules_match(
    rules: Sequence[Json] | None,
    *,
    group: str,
    version: str,
    resource: str,
    operation: str,
    namespaced: bool,
    name: str | None = None,
    equivalent: bool = True,
) -> bool:
    """Whether any RuleWithOperations covers a request. `resource` may be `pods/status`.

    With `equivalent` (matchPolicy), a rule for another version of the resource counts too.
    """
    any_version = equivalent and group not in _SINGLE_VERSION_GROUPS
    return any(
        _lists(rule.get("operations"), operation)
        and _lists(rule.get("apiGroups"), group)
        and (any_version or _lists(rule.get("apiVersions"), version))
        and any(_covers(pattern, resource) for pattern in rule.get("resources") or ())
        and (rule.get("scope") or "*") in ("*", "Namespaced" if namespaced else "Cluster")
        and (not rule.get("resourceNames") or name in rule["resourceNames"])
        for rule in rules or ()
    )


def resources_match(
    match_resources: Json | None,
    request: Json,
    *,
    object_labels: Mapping[str, str],
    namespace_labels: Mapping[str, str],
) -> bool:
    """Whether a MatchResources selects an AdmissionRequest. No resourceRules means all."""
    match = match_resources or {}
    target = request["resource"]
    group, resource = target.get("group") or "", target["resource"]
    is_namespace = (group, resource) == ("", "namespaces")
    namespaced = bool(request.get("namespace")) and not is_namespace
    if subresource := request.get("subResource"):
        resource = f"{resource}/{subresource}"

    def covered_by(rules: Sequence[Json] | None) -> bool:
        return rules_match(
            rules,
            group=group,
            version=target["version"],
            resource=resource,
            operation=request["operation"],
            namespaced=namespaced,
            name=request.get("name"),
            equivalent=match.get("matchPolicy") != "Exact",
        )

    if match.get("resourceRules") and not covered_by(match["resourceRules"]):
        return False
    if covered_by(match.get("excludeResourceRules")):
        return False
    # A Namespace is selected by its own labels, and other cluster-scoped objects always are.
    labels = object_labels if is_namespace else namespace_labels
    if (namespaced or is_namespace) and not selects(match.get("namespaceSelector"), labels):
        return False
    return selects(match.get("objectSelector"), object_labels)


def _lists(values: Sequence[str] | None, value: str) -> bool:
    return values is not None and (value in values or "*" in values)


def _covers(pattern: str, resource: str) -> bool:
    wanted, _, wanted_sub = pattern.partition("/")
    actual, _, actual_sub = resource.partition("/")
    return wanted in ("*", actual) and wanted_sub in ("*", actual_sub)
