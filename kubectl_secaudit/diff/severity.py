"""Rates a change, and gives one sentence on what it does to the pod."""

from typing import Any, NamedTuple

from kubectl_secaudit.admission.plugins import covers, token_volume_name
from kubectl_secaudit.apiserver.defaults import is_fixed_default
from kubectl_secaudit.apiserver.pod_resources import amount
from kubectl_secaudit.diff.additions import additions_at
from kubectl_secaudit.diff.compare import ARGUMENT_LISTS, Change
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


_HANDLERS = ("exec", "grpc", "httpGet", "sleep", "tcpSocket")

_SECURITY_FIELDS = frozenset(
    (
        *HOST_NAMESPACES,
        *("automountServiceAccountToken", "hostUsers", "runtimeClassName"),
        *("serviceAccount", "serviceAccountName", "shareProcessNamespace"),
    )
)
_REPLACED = "The value that was written is replaced."
_ADDED = "Admission adds this; the template does not ask for it."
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
        verb = "removed" if change.op == "removed" else "replaced"
        return Rating(
            ChangeCheck.VALUE_REPLACED, "low", f"A value that the API server filled in is {verb}."
        )
    if is_security_setting(path, authored):
        if change.op != "removed":
            return Rating(ChangeCheck.SECURITY_SETTING_REPLACED, "high", _swap(change, admitted))
        effect = inheritance_sentence(path, authored, admitted) or loss_sentence(path, authored)
        return Rating(ChangeCheck.SECURITY_SETTING_LOST, "high", effect)
    if replacement := _replacement(change, submitted, admitted):
        return Rating(ChangeCheck.VALUE_REPLACED, "low", replacement)
    if change.op == "removed":
        return Rating(ChangeCheck.FIELD_LOST, "medium", loss_sentence(path, authored))
    if is_fixed_default(path, change.after):
        message = "The value that was written is lost, and the default applies."
        return Rating(ChangeCheck.FIELD_LOST, "medium", message)
    return _resized(change) or Rating(ChangeCheck.VALUE_REPLACED, "low", _REPLACED)


def _granted(path: Path, value: Any) -> str:
    return ", ".join(each.phrase for each in privileges_in(path, value))


def _resized(change: Change) -> Rating | None:
    if change.path[-3:-1] not in (("resources", "limits"), ("resources", "requests")):
        return None
    was, now = amount(change.before), amount(change.after)
    check, verb = (
        (ChangeCheck.RESOURCES_LOWERED, "Lowered")
        if now < was
        else (ChangeCheck.RESOURCES_RAISED, "Raised")
    )
    return Rating(check, "low", f"{verb} from {change.before} to {change.after}.", _REPLACED)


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


def _replacement(change: Change, submitted: Json, admitted: Json) -> str | None:
    """A sentence, if something else now does the job of what was taken away."""
    path = change.path
    if len(path) < 4 or path[1] not in CONTAINER_LISTS:
        kept = admitted["spec"].get("tolerations", ())
        is_toleration = len(path) == 3 and path[1] == "tolerations"
        if is_toleration and any(covers(other, change.before) for other in kept):
            return "Another toleration covers it."
        return None
    was, now = value_at(submitted, path[:3]), value_at(admitted, path[:3])
    if path[3] in ARGUMENT_LISTS and _is_wrapped(was, now):
        return "The command is wrapped in another."
    holder = next((path[:at] for at in (4, 5) if len(path) > at and path[at] in _HANDLERS), None)
    if holder and _is_rerouted(value_at(submitted, holder), value_at(admitted, holder)):
        return "The handler is replaced."
    is_env_source = path[3] == "env" and path[5:] in (("value",), ("valueFrom",))
    if is_env_source and value_at(admitted, path[:5]).keys() & {"value", "valueFrom"}:
        return "The variable's value is replaced."
    return None


def _is_wrapped(was: Json, now: Json) -> bool:
    old, new = ([word for key in ARGUMENT_LISTS for word in c.get(key, ())] for c in (was, now))
    remaining = iter(new)
    return all(word in remaining for word in old)


def _is_rerouted(was: Json, now: Json) -> bool:
    """Whether a probe or hook now calls something else, as a service mesh makes it do."""

    def target(handlers: Json) -> list[tuple[str, Any, Any]]:
        return [
            (name, handlers[name].get("port"), handlers[name].get("path", "/"))
            for name in _HANDLERS
            if name in handlers
        ]

    return bool(target(now)) and target(now) != target(was)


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
