"""How much a difference matters, and one sentence on what it does to the pod."""

import json
import re
from typing import Any

from kubectl_secaudit.admission.compare import ARGUMENT_LISTS, Difference
from kubectl_secaudit.admission.defaults import is_fixed_default
from kubectl_secaudit.admission.fields import consequence
from kubectl_secaudit.admission.plugins import covers, token_volume_name
from kubectl_secaudit.admission.privileges import (
    APPARMOR_ANNOTATION,
    HOST_NAMESPACES,
    privilege_in,
    privileges_of,
)
from kubectl_secaudit.model.objects import CONTAINER_LISTS, Json
from kubectl_secaudit.model.paths import (
    ABSENT,
    Path,
    descendants,
    is_indexed,
    named,
    render,
    value_at,
)
from kubectl_secaudit.model.results import Severity

Rating = tuple[Severity, str]

HANDLERS = ("exec", "grpc", "httpGet", "sleep", "tcpSocket")

_SECURITY_FIELDS = frozenset(
    (
        *HOST_NAMESPACES,
        *("automountServiceAccountToken", "hostUsers", "runtimeClassName"),
        *("serviceAccount", "serviceAccountName", "shareProcessNamespace"),
    )
)
_READ_ONLY_FIELDS = ("readOnly", "recursiveReadOnly")
_REFERENCE = re.compile(r"(?<!\$)\$\(([^()]+)\)")


def is_container(path: Path) -> bool:
    return len(path) == 3 and path[1] in CONTAINER_LISTS


def is_security_setting(path: Path, value: Any = None) -> bool:
    if path[0] == "metadata":
        return path[-1].startswith(APPARMOR_ANNOTATION)
    if "securityContext" in path or (path[1:2] and path[1] in _SECURITY_FIELDS):
        return True
    if not {"volumeMounts", "volumes"}.isdisjoint(path) and isinstance(value, dict | list):
        return any(inner[-1] == "readOnly" and flag for inner, flag in descendants(value))
    return path[-1] in _READ_ONLY_FIELDS


def rate(difference: Difference, written: Json, admitted: Json) -> Rating:
    """`written` is the pod as its author and controller made it."""
    if difference.op == "added":
        return _rate_addition(difference, written, admitted)
    if difference.op == "moved":
        return _rate_move(difference, written, admitted)
    path = difference.path
    authored = authored_value(difference, written)
    if privilege := privilege_in(path, difference.after):
        return "high", f"The pod gains {privilege}."
    if authored is ABSENT:
        verb = "removed" if difference.op == "removed" else "replaced"
        return "low", f"A value that the API server filled in is {verb}."
    if is_security_setting(path, authored):
        return "high", _loss(difference) if difference.op == "removed" else _swap(
            difference, admitted
        )
    if replacement := _replacement(difference, written, admitted):
        return "low", replacement
    if difference.op == "removed":
        return "medium", _loss(difference)
    if is_fixed_default(path, difference.after):
        return "medium", "The value that was written is lost, and the default applies."
    return "low", "The value that was written is replaced."


def authored_value(difference: Difference, written: Json) -> Any:
    """What the author wrote at the difference's path, or ABSENT."""
    value = value_at(written, difference.path)
    by_index = any(map(is_indexed, difference.path))
    # A plugin may have shifted the items of a list that has no merge key.
    return difference.before if by_index and value is not ABSENT else value


def _brief(value: Any) -> str:
    if isinstance(value, dict) and "type" in value:
        return " ".join(str(value[key]) for key in ("type", "localhostProfile") if key in value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _loss(difference: Difference) -> str:
    path, value = difference.path, difference.before
    sentence = consequence(path)
    if path[-1].startswith(APPARMOR_ANNOTATION):
        sentence = consequence(("appArmorProfile",))
    if is_container(path):
        return "The container is not started."
    if path[-1] == "appArmorProfile" and value == {"type": "RuntimeDefault"}:
        return (
            "The pod's profile or the runtime's default applies, and none is demanded of the node."
        )
    if value is False and path[-1] in ("privileged", "readOnlyRootFilesystem", "hostProcess"):
        return "It is false by default too, but policies that ask for the field now fail."
    if value is True and path[-1] in ("allowPrivilegeEscalation", "hostUsers"):
        return "It is true by default too, unless a later webhook or the runtime decides otherwise."
    if not sentence:
        inner = ((consequence(at), part) for at, part in descendants(value, path))
        sentence, value = next(((text, part) for text, part in inner if text), (None, value))
    return (sentence or "The pod runs without it.").replace("{value}", _brief(value))


def loss_sentence(path: Path, value: Any) -> str:
    return _loss(Difference(path, "removed", value))


def _swap(difference: Difference, admitted: Json) -> str:
    if _token_outlives(difference, admitted):
        return _TOKEN_STAYS
    return f"The pod runs with {_brief(difference.after)} instead of {_brief(difference.before)}."


_TOKEN_STAYS = (
    "The token is mounted all the same: the API server added its volume before this was set."
)


def _token_outlives(difference: Difference, admitted: Json) -> bool:
    turned_off = difference.path[-1] == "automountServiceAccountToken" and difference.after is False
    return turned_off and token_volume_name(admitted["spec"]) is not None


def _replacement(difference: Difference, written: Json, admitted: Json) -> str | None:
    """A sentence, if something else now does the job of what was taken away."""
    path = difference.path
    if len(path) < 4 or path[1] not in CONTAINER_LISTS:
        kept = admitted["spec"].get("tolerations", ())
        is_toleration = len(path) == 3 and path[1] == "tolerations"
        if is_toleration and any(covers(other, difference.before) for other in kept):
            return "Another toleration covers it."
        return None
    was, now = value_at(written, path[:3]), value_at(admitted, path[:3])
    if path[3] in ARGUMENT_LISTS and _is_wrapped(was, now):
        return "The command is wrapped in another."
    holder = next((path[:at] for at in (4, 5) if len(path) > at and path[at] in HANDLERS), None)
    if holder and _is_rerouted(value_at(written, holder), value_at(admitted, holder)):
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
            for name in HANDLERS
            if name in handlers
        ]

    return bool(target(now)) and target(now) != target(was)


def _rate_addition(difference: Difference, written: Json, admitted: Json) -> Rating:
    path, value = difference.path, difference.after
    if is_container(path) or (len(path) == 2 and path[1] in CONTAINER_LISTS):
        return "low", _injection(value if isinstance(value, list) else [value], admitted)
    if privilege := privilege_in(path, value):
        owner = "container" if path[1] in CONTAINER_LISTS else "pod"
        return "high", f"The {owner} gains {privilege}."
    if len(path) == 5 and path[3] == "securityContext":
        shared = value_at(written, ("spec", *path[3:]))
        if shared is not ABSENT and shared != value:
            return "high", f"It overrides {render(('spec', *path[3:]))} for this container."
    if _token_outlives(difference, admitted):
        return "low", _TOKEN_STAYS
    if path[3:4] == ("env",) and len(path) == 5 and _overrides(value, path, written):
        return "medium", "It comes later than the variable that was written, so it wins."
    if path[3:4] == ("env",) and (broken := _broken_reference(path, written, admitted)):
        return "medium", broken
    return "low", "Admission adds this; the template does not ask for it."


def _overrides(variable: Json, path: Path, written: Json) -> bool:
    own = value_at(written, (*path[:4], named(variable.get("name", ""))))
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


def _rate_move(difference: Difference, written: Json, admitted: Json) -> Rating:
    if difference.path[1:-1] == ("initContainers",):
        return "medium", "Init containers start in another order than was written."
    if broken := _broken_reference(difference.path, written, admitted):
        return "medium", broken
    return "low", "The variable has another place in the list."


def _unexpanded(env: list[Json]) -> set[tuple[str, str]]:
    """Each (variable, reference) where the reference is defined only later."""
    names = [variable.get("name", "") for variable in env]
    return {
        (names[index], reference)
        for index, variable in enumerate(env)
        for reference in _REFERENCE.findall(variable.get("value", ""))
        if reference not in names[:index] and reference in names[index + 1 :]
    }


def _broken_reference(path: Path, written: Json, admitted: Json) -> str | None:
    was, now = (value_at(pod, path[:4]) for pod in (written, admitted))
    subject = value_at(admitted, (*path[:5], "name"))
    already_broken = _unexpanded(was) if was is not ABSENT else set()
    for user, reference in sorted(_unexpanded(now) - already_broken):
        if subject in (user, reference):
            return (
                f"{user} refers to $({reference}), which now comes after it, "
                "so the reference will not expand."
            )
    return None
