"""Kubernetes objects as raw JSON. Typed models would drop the fields that they don't know."""

import marshal
from collections.abc import Iterator
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
PROBES = ("livenessProbe", "readinessProbe", "startupProbe")
HANDLERS = ("exec", "grpc", "httpGet", "sleep", "tcpSocket")
# The places in a container that hold one of those.
HANDLER_PATHS = (
    *((probe,) for probe in PROBES),
    ("lifecycle", "postStart"),
    ("lifecycle", "preStop"),
)


def clone(value: T) -> T:
    """Deep-copy plain JSON. Unlike copy.deepcopy, it separates parts that a YAML alias shared."""
    return unpack(pack(value))  # type: ignore[no-any-return]


def pack(value: Any) -> bytes:
    """Serialise plain JSON, to hold many objects in little memory. It never leaves the process."""
    # Version 2 has no back-references, so equal values give equal bytes and share no parts.
    return marshal.dumps(value, 2)


def unpack(packed: bytes) -> Any:
    return marshal.loads(packed)


class Position(str):
    """A key that steps into a list: the index of an item, as a JSON pointer writes it."""

    __slots__ = ()


def dig(value: Any, *keys: str) -> Any:
    """The value under nested keys, or None where one is missing."""
    for key in keys:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(key, Position) and isinstance(value, list) and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def labels_of(obj: Json) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations_of(obj: Json) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}


def containers_of(spec: Json) -> Iterator[tuple[str, Json]]:
    """Every container of a pod spec, with the name of the list that holds it."""
    for list_name in CONTAINER_LISTS:
        for container in spec.get(list_name) or ():
            yield list_name, container


def controller_of(obj: Json) -> Json | None:
    """The ownerReference of the controller that manages the object."""
    owners = dig(obj, "metadata", "ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), None)
