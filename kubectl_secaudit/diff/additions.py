"""Describes what admission added: each container, variable, volume or field by what matters."""

import json
from dataclasses import replace
from functools import lru_cache
from typing import Any

from kubectl_secaudit.apiserver.generated_names import stable_path
from kubectl_secaudit.diff.hardening import hardening_of, read_only_host_paths, relaxations_in
from kubectl_secaudit.diff.images import image_repository
from kubectl_secaudit.diff.privileges import (
    container_privileges,
    host_paths,
    host_ports,
    privileges_in,
)
from kubectl_secaudit.diff.settings import settings_in
from kubectl_secaudit.diff.shown import shown_value
from kubectl_secaudit.model.additions import Addition, AdditionKind
from kubectl_secaudit.model.field_path import (
    MERGE_KEYS,
    Item,
    Path,
    children,
    is_container,
    walk,
)
from kubectl_secaudit.model.masking import mask_text
from kubectl_secaudit.model.objects import Json, dig, pack, unpack

_ITEM_KINDS: dict[str, AdditionKind] = {
    "annotations": "annotation",
    "env": "variable",
    "labels": "label",
    "volumeMounts": "mount",
    "volumes": "volume",
}
# For a source of a volume or a variable: the fields that say which object it is.
_NAMING_FIELDS = (
    *("name", "secretName", "claimName", "driver", "reference"),
    *("server", "path", "key", "fieldPath", "resource"),
)


def additions_at(path: Path, pod: Json) -> tuple[Addition, ...]:
    """What the admitted pod has at a path that the template lacks, in the pod's order."""
    found = list(walk(pod, path))
    if len(found) < len(path):
        return ()
    key, value = found[-1]
    if isinstance(value, list) and path[-1] in MERGE_KEYS:
        items = enumerate(children(value, path), start=1)
        return tuple(_described((*path, step), item, pod, at) for at, (step, item) in items)
    return (_described(path, value, pod, key + 1 if isinstance(key, int) else None),)


def _described(path: Path, value: Any, pod: Json, position: int | None) -> Addition:
    addition = _addition(path, value, pod, position)
    if addition.host_paths:
        read_only = read_only_host_paths(path, value, pod["spec"])
        addition = replace(addition, read_only_host_paths=read_only)
    if addition.kind == "field" or is_container(path):
        hardening = hardening_of(value) if is_container(path) else ()
        addition = replace(addition, relaxations=relaxations_in(path, value), hardening=hardening)
    if addition.kind in ("field", "volume") and (settings := settings_in(addition.path, value)):
        addition = replace(addition, settings=settings)
    return addition


def _addition(path: Path, value: Any, pod: Json, position: int | None) -> Addition:
    spec = pod["spec"]
    if is_container(path):
        return _container(path, value, spec, position)
    if len(path) < 2 or path[-2] not in _ITEM_KINDS:
        return _field(path, value, pod, position)
    addition = _item(path, pack(value), position)
    if addition.kind == "mount" and (reached := host_paths([value], spec)):
        return replace(addition, host_paths=tuple(reached))
    if addition.kind == "volume" and (host_path := dig(value, "hostPath", "path")):
        return replace(addition, host_paths=(host_path,))
    return addition


@lru_cache(maxsize=4096)
def _item(path: Path, packed: bytes, position: int | None) -> Addition:
    """It does not depend on the rest of the pod, so the pods that get this item share it."""
    kind, value = _ITEM_KINDS[path[-2]], unpack(packed)
    name, text = _name_and_text(kind, path, shown_value(value, path, {}))
    names = tuple(each.name for each in privileges_in(path, value))
    return Addition(kind, stable_path(path), name, text, position, privileges=names)


def _field(path: Path, value: Any, pod: Json, position: int | None) -> Addition:
    privileges = privileges_in(path, value)
    if path[3:4] == ("ports",) and (len(path) == 5 or path[5] == "hostPort"):
        privileges += host_ports([value if len(path) == 5 else {"hostPort": value}], pod["spec"])
    name, text = _name_and_text("field", path, shown_value(value, path, pod))
    names = tuple(each.name for each in privileges)
    return Addition("field", stable_path(path), name, text, position, privileges=names)


def _container(path: Path, container: Json, spec: Json, position: int | None) -> Addition:
    image = mask_text(container.get("image", ""))
    privileges = [*container_privileges(container), *host_ports(container.get("ports", []), spec)]
    return Addition(
        "init container" if path[1] == "initContainers" else "container",
        path,
        container.get("name", ""),
        image,
        position,
        image_repository(image),
        tuple(dict.fromkeys(each.name for each in privileges)),
        tuple(dict.fromkeys(host_paths(container.get("volumeMounts", []), spec))),
    )


def _name_and_text(kind: AdditionKind, path: Path, value: Any) -> tuple[str, str]:
    if kind == "variable":
        origin = value.get("valueFrom")
        return value.get("name", ""), origin_text(origin) if origin else value.get("value", "")
    if kind == "volume":
        return value.get("name", ""), origin_text({k: v for k, v in value.items() if k != "name"})
    if kind == "mount":
        access = ", read-only" if value.get("readOnly") else ""
        return value.get("mountPath", ""), f"volume {value.get('name')}{access}"
    name = next(step for step in reversed(path) if not isinstance(step, Item))
    return name, plain_text(value)


def origin_text(source: Json) -> str:
    """Such as `secret tls`, `hostPath /var/run` or `projected serviceAccountToken`."""
    words = []
    for kind, fields in source.items():
        words.append(kind)
        words += (str(fields[key]) for key in _NAMING_FIELDS if dig(fields, key))
        if parts := dig(fields, "sources"):
            words.append(", ".join(dict.fromkeys(key for part in parts for key in part)))
    return " ".join(words)


def plain_text(value: Any) -> str:
    """A value with no JSON punctuation, such as `requests.cpu=100m, limits.cpu=1`."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value:
        return ("; " if isinstance(value[0], dict) else " ").join(map(plain_text, value))
    if isinstance(value, dict) and value:
        return ", ".join(_assignments(value))
    return json.dumps(value)


def _assignments(fields: Json, prefix: str = "") -> list[str]:
    found = []
    for key, value in fields.items():
        if isinstance(value, dict) and value:
            found += _assignments(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value:
            found.append(f"{prefix}{key}=({plain_text(value)})")
        else:
            found.append(f"{prefix}{key}={plain_text(value)}")
    return found
