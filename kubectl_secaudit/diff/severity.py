"""Rates a change, and gives one sentence on what it does to the pod."""

from typing import Any, NamedTuple

from kubectl_secaudit.admission.plugins import token_volume_name
from kubectl_secaudit.apiserver.defaults import is_fixed_default
from kubectl_secaudit.apiserver.limit_ranger import recorded_defaults
from kubectl_secaudit.apiserver.pod_resources import amount
from kubectl_secaudit.diff.additions import additions_at, origin_text
from kubectl_secaudit.diff.compare import Change
from kubectl_secaudit.diff.effects import (
    brief,
    broken_reference,
    inheritance_sentence,
    loss_sentence,
)
from kubectl_secaudit.diff.privileges import (
    HOST_NAMESPACES,
    container_privileges,
    host_paths,
    host_ports,
    privileges_in,
)
from kubectl_secaudit.diff.replacements import (
    is_reference,
    is_resource,
    renamed_to,
    replacement_sentence,
)
from kubectl_secaudit.model.change_checks import ChangeCheck
from kubectl_secaudit.model.field_path import (
    ABSENT,
    Path,
    descendants,
    is_container,
    is_indexed,
    named,
    render,
    value_at,
)
from kubectl_secaudit.model.objects import CONTAINER_LISTS, Json
from kubectl_secaudit.model.results import Severity
from kubectl_secaudit.model.wellknown import APPARMOR_ANNOTATION


class Rating(NamedTuple):
    check: ChangeCheck
    severity: Severity
    message: str
    # What an earlier release said in place of `message`. Exceptions may be pinned to it.
    former_message: str | None = None


_SECURITY_FIELDS = frozenset(
    (
        *HOST_NAMESPACES,
        *("automountServiceAccountToken", "hostUsers", "runtimeClassName"),
        *("serviceAccount", "serviceAccountName", "shareProcessNamespace"),
    )
)
_REPLACED = "The value that was written is replaced."
_ADDED = "Admission adds this; the template does not ask for it."
_SERVICE_ACCOUNT = ("spec", "serviceAccountName")
_READ_ONLY_FIELDS = ("readOnly", "recursiveReadOnly")
_TOKEN_STAYS = "The token is still mounted: the API server added its volume before this was set."


def is_security_setting(path: Path, value: Any = None) -> bool:
    if path[0] == "metadata":
        return path[-1].startswith(APPARMOR_ANNOTATION)
    if "securityContext" in path or (path[1:2] and path[1] in _SECURITY_FIELDS):
        return True
    if not {"volumeMounts", "volumes"}.isdisjoint(path) and isinstance(value, dict | list):
        return any(inner[-1] == "readOnly" and flag for inner, flag in descendants(value))
    return path[-1] in _READ_ONLY_FIELDS


def rate(change: Change, submitted: Json, admitted: Json) -> Rating:
    if change.op == "added":
        return _rate_addition(change, submitted, admitted)
    if change.op == "moved":
        return _rate_move(change, submitted, admitted)
    path = change.path
    authored = authored_value(change, submitted)
    if privilege := _granted(path, change.after):
        return Rating(ChangeCheck.PRIVILEGE_GAINED, "high", f"The pod gains {privilege}.")
    if authored is ABSENT:
        return _rate_unwritten(change, submitted, admitted)
    if is_security_setting(path, authored):
        if change.op != "removed":
            is_account = path == _SERVICE_ACCOUNT
            check = (
                ChangeCheck.SERVICE_ACCOUNT_REPLACED
                if is_account
                else ChangeCheck.SECURITY_SETTING_REPLACED
            )
            return Rating(check, "high", _swap(change, admitted))
        effect = inheritance_sentence(path, authored, admitted) or loss_sentence(path, authored)
        return Rating(ChangeCheck.SECURITY_SETTING_LOST, "high", effect)
    return _rate_written(change, authored, submitted, admitted)


def _rate_written(change: Change, authored: Any, submitted: Json, admitted: Json) -> Rating:
    """Rate a change to what the author wrote, other than a security setting."""
    path, replacement = change.path, replacement_sentence(change, submitted, admitted)
    if is_reference(path) and (change.op == "changed" or (replacement and path[-1] == "valueFrom")):
        if change.op == "removed":
            message = f"The variable no longer comes from {origin_text(authored)}."
        else:
            message = f"The pod is pointed at {brief(change.after)} instead of {brief(authored)}."
        return Rating(ChangeCheck.REFERENCE_REPLACED, "medium", message, replacement or _REPLACED)
    if replacement:
        return Rating(ChangeCheck.VALUE_REPLACED, "low", replacement)
    if change.op == "removed":
        effect = loss_sentence(path, authored)
        if names := renamed_to(path, submitted, admitted):
            message = f"The container gets {', '.join(names)} in its place."
            return Rating(ChangeCheck.RESOURCE_RENAMED, "low", message, effect)
        return Rating(ChangeCheck.FIELD_LOST, "medium", effect)
    if is_fixed_default(path, change.after):
        message = "The value that was written is lost, and the default applies."
        return Rating(ChangeCheck.FIELD_LOST, "medium", message)
    if _is_from_limit_range(change, admitted):
        return refilled(change, admitted)
    return _resized(change, _REPLACED)


def _is_from_limit_range(change: Change, admitted: Json) -> bool:
    return is_resource(change.path) and recorded_defaults(admitted).get(change.path) == change.after


def refilled(change: Change, admitted: Json) -> Rating:
    """The rating of a value that was removed, after which the server filled the hole."""
    was, now = brief(change.before), brief(change.after)
    filler = "A LimitRange" if _is_from_limit_range(change, admitted) else "The API server"
    message = f"The value that was written, {was}, is removed. {filler} then fills in {now}."
    return Rating(ChangeCheck.FIELD_LOST, "medium", message, _REPLACED)


def _rate_unwritten(change: Change, submitted: Json, admitted: Json) -> Rating:
    """Rate a change to what the API server had filled in."""
    verb = "removed" if change.op == "removed" else "replaced"
    plain = f"A value that the API server filled in is {verb}."
    if change.path == _SERVICE_ACCOUNT and change.op == "changed":
        return _other_account(change.after, plain)
    if change.op == "removed" and not replacement_sentence(change, submitted, admitted):
        effect = loss_sentence(change.path, change.before)
        message = f"Kubernetes had given this to the pod. {effect}"
        return Rating(ChangeCheck.INHERITED_VALUE_LOST, "medium", message, plain)
    return _resized(change, plain)


def _other_account(name: str, former_message: str) -> Rating:
    message = f"The pod runs as the service account {name} instead of default, with its rights."
    return Rating(ChangeCheck.SERVICE_ACCOUNT_REPLACED, "high", message, former_message)


def _granted(path: Path, value: Any) -> str:
    return ", ".join(each.phrase for each in privileges_in(path, value))


def _resized(change: Change, plain: str) -> Rating:
    """`plain` is the sentence for a replaced value that is not a request or a limit."""
    if change.op != "changed" or not is_resource(change.path):
        return Rating(ChangeCheck.VALUE_REPLACED, "low", plain)
    span = f"from {change.before} to {change.after}."
    if amount(change.after) < amount(change.before):
        return Rating(ChangeCheck.RESOURCES_LOWERED, "low", f"Lowered {span}", plain)
    return Rating(ChangeCheck.RESOURCES_RAISED, "low", f"Raised {span}", plain)


def authored_value(change: Change, submitted: Json) -> Any:
    """What the author wrote at the change's path, or ABSENT."""
    value = value_at(submitted, change.path)
    by_index = any(map(is_indexed, change.path))
    # A plugin may have shifted the items of a list that has no merge key.
    return change.before if by_index and value is not ABSENT else value


def _swap(change: Change, admitted: Json) -> str:
    if _token_outlives(change, admitted):
        return _TOKEN_STAYS
    return f"The pod runs with {brief(change.after)} instead of {brief(change.before)}."


def _token_outlives(change: Change, admitted: Json) -> bool:
    turned_off = change.path[-1] == "automountServiceAccountToken" and change.after is False
    return turned_off and token_volume_name(admitted["spec"]) is not None


def _rate_addition(change: Change, submitted: Json, admitted: Json) -> Rating:
    path, value = change.path, change.after
    if is_container(path) or (len(path) == 2 and path[1] in CONTAINER_LISTS):
        return _injection(value if isinstance(value, list) else [value], admitted["spec"])
    if privilege := _granted(path, value):
        owner = "container" if path[1] in CONTAINER_LISTS else "pod"
        return Rating(ChangeCheck.PRIVILEGE_GAINED, "high", f"The {owner} gains {privilege}.")
    if len(path) == 5 and path[3] == "securityContext":
        shared = value_at(submitted, ("spec", *path[3:]))
        if shared is not ABSENT and shared != value:
            message = f"It overrides {render(('spec', *path[3:]))} for this container."
            return Rating(ChangeCheck.SECURITY_SETTING_REPLACED, "high", message)
    if path == _SERVICE_ACCOUNT and value != "default":
        return _other_account(value, _ADDED)
    if _token_outlives(change, admitted):
        return Rating(ChangeCheck.TOKEN_STILL_MOUNTED, "low", _TOKEN_STAYS)
    if path[3:4] == ("env",) and len(path) == 5 and _overrides(value, path, submitted):
        message = "It comes later than the variable that was written, so it wins."
        return Rating(ChangeCheck.VARIABLE_OVERRIDDEN, "medium", message)
    if path[3:4] == ("env",) and (broken := broken_reference(path, submitted, admitted)):
        return Rating(ChangeCheck.VARIABLE_UNEXPANDED, "medium", broken)
    if reach := _reach_into_node(change, admitted):
        return Rating(ChangeCheck.FIELD_ADDED, "low", f"This gives the pod {reach}.", _ADDED)
    return Rating(ChangeCheck.FIELD_ADDED, "low", _ADDED)


def _reach_into_node(change: Change, admitted: Json) -> str:
    """The node's paths and ports that an added volume, mount or port gives access to."""
    if {"volumes", "volumeMounts", "ports"}.isdisjoint(change.path):
        return ""
    added = additions_at(change.path, admitted)
    paths = [f"the node's {path}" for each in added for path in each.host_paths]
    ports = [name.partition(":")[2] for each in added for name in each.privileges]
    return ", ".join([*paths, *(f"the node's port {port}" for port in ports)])


def _overrides(variable: Json, path: Path, submitted: Json) -> bool:
    own = value_at(submitted, (*path[:4], named(variable.get("name", ""))))
    return own is not ABSENT and own != variable


def _injection(containers: list[Json], spec: Json) -> Rating:
    def sentence(container: Json, ports: list[Json]) -> str:
        privileges = [
            *(each.phrase for each in container_privileges(container)),
            *(f"the node's {path}" for path in host_paths(container.get("volumeMounts", []), spec)),
            *(each.phrase for each in host_ports(ports, spec)),
        ]
        granted = ", ".join(privileges) or "no special privileges"
        return f"Container {container.get('name')} is injected, with {granted}."

    message = " ".join(sentence(each, each.get("ports", [])) for each in containers)
    without_ports = " ".join(sentence(each, []) for each in containers)
    former = without_ports if without_ports != message else None
    return Rating(ChangeCheck.CONTAINER_INJECTED, "low", message, former)


def _rate_move(change: Change, submitted: Json, admitted: Json) -> Rating:
    if change.path[1] == "initContainers" and len(change.path) <= 3:
        message = "Init containers start in another order than was written."
        return Rating(ChangeCheck.INIT_CONTAINERS_REORDERED, "medium", message)
    if broken := broken_reference(change.path, submitted, admitted):
        return Rating(ChangeCheck.VARIABLE_UNEXPANDED, "medium", broken)
    message = "The variable has another place in the list."
    if change.is_reordering:
        message = f"The {len(change.after)} variables are in another order."
    return Rating(ChangeCheck.VARIABLES_REORDERED, "low", message)
