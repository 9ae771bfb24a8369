"""Says in words what a change does to a pod: a lost field or a broken reference."""

import json
import re
from typing import Any

from kubectl_secaudit.apiserver.pod_fields import consequence, fields_covering
from kubectl_secaudit.model.field_path import (
    ABSENT,
    Path,
    descendants,
    is_container,
    named,
    value_at,
)
from kubectl_secaudit.model.objects import CONTAINER_LISTS, Json
from kubectl_secaudit.model.wellknown import APPARMOR_ANNOTATION

_DEFAULTS = {
    "allowPrivilegeEscalation": True,
    "appArmorProfile": {"type": "RuntimeDefault"},
    "hostProcess": False,
    "hostUsers": True,
    "privileged": False,
    "readOnlyRootFilesystem": False,
}
# The securityContext fields that a container takes from the pod, if it does not set them.
# Each is taken whole, except windowsOptions, whose fields are taken one by one.
_INHERITED = (
    *("appArmorProfile", "runAsGroup", "runAsNonRoot", "runAsUser"),
    *("seLinuxOptions", "seccompProfile", "windowsOptions"),
)
_REFERENCE = re.compile(r"(?<!\$)\$\(([^()]+)\)")


def brief(value: Any) -> str:
    if isinstance(value, dict) and "type" in value:
        return " ".join(str(value[key]) for key in ("type", "localhostProfile") if key in value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def loss_sentence(path: Path, value: Any) -> str:
    """What happens to a pod that has lost this value."""
    if is_container(path):
        return "The container is not started."
    if _DEFAULTS.get(path[-1]) == value:
        return (
            "The removed value equals the default, so the pod behaves the same. "
            "A policy that needs the field set may reject it."
        )
    is_annotation = path[-1].startswith(APPARMOR_ANNOTATION)
    sentence = consequence(("appArmorProfile",) if is_annotation else path)
    if not sentence and fields_covering(path, value):
        # It held nothing but one recent field, so that field's sentence applies.
        inner = ((consequence(at), part) for at, part in descendants(value, path))
        sentence, value = next(((text, part) for text, part in inner if text), (None, value))
    return (sentence or "The pod runs without it.").replace("{value}", brief(value))


def inheritance_sentence(path: Path, value: Any, admitted: Json) -> str | None:
    """A sentence, if a value of the pod takes over from the one that a container has lost."""
    if path[-1].startswith(APPARMOR_ANNOTATION):
        name = named(path[-1].rpartition("/")[2])
        containers = (("spec", each, name) for each in CONTAINER_LISTS)
        container = next((at for at in containers if value_at(admitted, at) is not ABSENT), ())
        path = (*container, "securityContext", "appArmorProfile")
    if len(path) < 5 or path[3] != "securityContext" or path[4] not in _INHERITED:
        return None
    field = path[4:6] if path[4] == "windowsOptions" else path[4:5]
    inherited = value_at(admitted, ("spec", "securityContext", *field))
    if inherited is ABSENT or value_at(admitted, (*path[:4], *field)) is not ABSENT:
        return None
    # An SELinux label is more than its type.
    shown = json.dumps if path[4] == "seLinuxOptions" else brief
    now = "the same value" if inherited == value else shown(inherited)
    lost = ".".join(path[4:])
    return f"The container loses its {lost} ({shown(value)}), and now inherits {now} from the pod."


def referenced_names(text: str) -> list[str]:
    """The variables that a text refers to as `$(NAME)`."""
    return _REFERENCE.findall(text)


def _unexpanded(env: list[Json]) -> set[tuple[str, str]]:
    """Each (variable, reference) where the reference is defined only later."""
    users = [(at, each) for at, each in enumerate(env) if "$(" in each.get("value", "")]
    if not users:
        return set()
    first_at = {each.get("name", ""): at for at, each in reversed(list(enumerate(env)))}
    last_at = {each.get("name", ""): at for at, each in enumerate(env)}
    return {
        (variable.get("name", ""), reference)
        for at, variable in users
        for reference in referenced_names(variable["value"])
        if first_at.get(reference, -1) >= at and last_at[reference] > at
    }


def broken_reference(path: Path, submitted: Json, admitted: Json) -> str | None:
    """A sentence, if adding or moving the variable at `path` leaves a reference unexpanded.

    A variable's `$(NAME)` expands only if NAME comes before it. The path of the whole list stands
    for a new order of the variables that were written.
    """
    was, now = (value_at(pod, path[:4]) for pod in (submitted, admitted))
    was = [] if was is ABSENT else was
    broken = sorted(_unexpanded(now) - _unexpanded(was))
    if len(path) == 4:
        written = {variable.get("name") for variable in was}
        broken = [pair for pair in broken if written.issuperset(pair)]
    elif broken:
        subject = value_at(admitted, (*path[:5], "name"))
        broken = [pair for pair in broken if subject in pair]
    if not broken:
        return None
    user, reference = broken[0]
    sentence = (
        f"{user} refers to $({reference}), which now comes after it, "
        "so the reference will not expand."
    )
    if len(path) == 4 and len(broken) > 1:
        return f"{sentence} In all, {len(broken)} references stop expanding."
    return sentence
