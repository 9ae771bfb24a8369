"""Rates a change, and gives one sentence on what it does to the pod."""

from typing import Any

from kubectl_secaudit.admission.plugins import covers, token_volume_name
from kubectl_secaudit.apiserver.defaults import is_fixed_default
from kubectl_secaudit.diff.compare import ARGUMENT_LISTS, Change
from kubectl_secaudit.diff.effects import (
    HOST_NAMESPACES,
    brief,
    broken_reference,
    inheritance_sentence,
    loss_sentence,
    privilege_in,
    privileges_of,
)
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

Rating = tuple[Severity, str]

_HANDLERS = ("exec", "grpc", "httpGet", "sleep", "tcpSocket")

_SECURITY_FIELDS = frozenset(
    (
        *HOST_NAMESPACES,
        *("automountServiceAccountToken", "hostUsers", "runtimeClassName"),
        *("serviceAccount", "serviceAccountName", "shareProcessNamespace"),
    )
)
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
    if privilege := privilege_in(path, change.after):
        return "high", f"The pod gains {privilege}."
    if authored is ABSENT:
        verb = "removed" if change.op == "removed" else "replaced"
        return "low", f"A value that the API server filled in is {verb}."
    if is_security_setting(path, authored):
        if change.op != "removed":
            return "high", _swap(change, admitted)
        inheritance = inheritance_sentence(path, authored, admitted)
        return "high", inheritance or loss_sentence(path, authored)
    if replacement := _replacement(change, submitted, admitted):
        return "low", replacement
    if change.op == "removed":
        return "medium", loss_sentence(path, authored)
    if is_fixed_default(path, change.after):
        return "medium", "The value that was written is lost, and the default applies."
    return "low", "The value that was written is replaced."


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
        return "low", _injection(value if isinstance(value, list) else [value], admitted)
    if privilege := privilege_in(path, value):
        owner = "container" if path[1] in CONTAINER_LISTS else "pod"
        return "high", f"The {owner} gains {privilege}."
    if len(path) == 5 and path[3] == "securityContext":
        shared = value_at(submitted, ("spec", *path[3:]))
        if shared is not ABSENT and shared != value:
            return "high", f"It overrides {render(('spec', *path[3:]))} for this container."
    if _token_outlives(change, admitted):
        return "low", _TOKEN_STAYS
    if path[3:4] == ("env",) and len(path) == 5 and _overrides(value, path, submitted):
        return "medium", "It comes later than the variable that was written, so it wins."
    if path[3:4] == ("env",) and (broken := broken_reference(path, submitted, admitted)):
        return "medium", broken
    return "low", "Admission adds this; the template does not ask for it."


def _overrides(variable: Json, path: Path, submitted: Json) -> bool:
    own = value_at(submitted, (*path[:4], named(variable.get("name", ""))))
    return own is not ABSENT and own != variable


def _injection(containers: list[Json], admitted: Json) -> str:
    sentences = []
    for container in containers:
        privileges = ", ".join(privileges_of(container, admitted["spec"]))
        sentences.append(
            f"Container {container.get('name')} is injected, "
            f"with {privileges or 'no special privileges'}."
        )
    return " ".join(sentences)


def _rate_move(change: Change, submitted: Json, admitted: Json) -> Rating:
    if change.path[1:-1] == ("initContainers",):
        return "medium", "Init containers start in another order than was written."
    if broken := broken_reference(change.path, submitted, admitted):
        return "medium", broken
    return "low", "The variable has another place in the list."
