"""Paths to a pod's fields, such as `spec.containers[app].env[LOG_LEVEL]`.

A list item goes by its merge key where it has one, so a path survives an injected sidecar.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Final

from kubectl_secaudit.model.objects import CONTAINER_LISTS


class Item(str):
    """A step into a list, written as it appears between the brackets."""

    __slots__ = ()


Path = tuple[str, ...]

ABSENT: Final[Any] = type("Absent", (), {"__repr__": lambda _: "ABSENT"})()

MERGE_KEYS: Final = {
    "claims": "name",
    "containers": "name",
    "env": "name",
    "ephemeralContainers": "name",
    "hostAliases": "ip",
    "imagePullSecrets": "name",
    "initContainers": "name",
    "ownerReferences": "uid",
    "ports": "containerPort",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
    "volumeDevices": "devicePath",
    "volumeMounts": "mountPath",
    "volumes": "name",
}

_PLAIN = re.compile(r"[\w*:@+=-]+", re.ASCII)


@lru_cache(maxsize=4096)
def named(key: str) -> Item:
    """The step to the list item with this merge key."""
    return Item(key if _PLAIN.fullmatch(key) else json.dumps(key))


def indexed(index: int) -> Item:
    """The step to an item of a list that has no merge key."""
    return Item(f"#{index}")


def item_steps(list_name: str, items: Sequence[Any]) -> list[Item]:
    """The step to each item of a list, in order."""
    merge_key = MERGE_KEYS.get(list_name)
    steps = []
    seen: dict[Item, int] = {}
    for index, item in enumerate(items):
        key = item.get(merge_key) if merge_key and isinstance(item, dict) else None
        if key is None:
            steps.append(indexed(index))
            continue
        is_port = list_name == "ports"
        step = Item(f"{key}/{item.get('protocol') or 'TCP'}") if is_port else named(str(key))
        seen[step] = seen.get(step, 0) + 1
        steps.append(step if seen[step] == 1 else Item(f"{step}#{seen[step]}"))
    return steps


@lru_cache(maxsize=4096)
def _key_of(step: Item) -> str:
    """The reverse of `named`."""
    return str(json.loads(step) if step.startswith('"') else step)


def _index_of(step: Item, list_name: str, items: Sequence[Any]) -> int | None:
    merge_key = MERGE_KEYS.get(list_name)
    if merge_key is None or list_name == "ports" or "#" in step:
        steps = item_steps(list_name, items)
        return steps.index(step) if step in steps else None
    # Most steps name the first item with a key, which is found without naming all the others.
    key = _key_of(step)
    for index, item in enumerate(items):
        if isinstance(item, dict) and merge_key in item and str(item[merge_key]) == key:
            return index
    return None


def render(path: Path) -> str:
    parts = []
    for step in path:
        if isinstance(step, Item):
            parts.append(f"[{step}]")
        elif _PLAIN.fullmatch(step):
            parts.append(f".{step}")
        else:
            parts.append(f"[{json.dumps(step)}]")
    return "".join(parts).removeprefix(".")


def walk(root: Any, path: Path) -> Iterator[tuple[str | int, Any]]:
    """Follow a path as far as it exists, giving each raw key or index and the value there."""
    value, parent_name = root, ""
    for step in path:
        key: str | int
        if isinstance(value, list) and isinstance(step, Item):
            if (index := _index_of(step, parent_name, value)) is None:
                return
            key, value = index, value[index]
        elif isinstance(value, dict) and step in value:
            key, value = step, value[step]
        else:
            return
        yield key, value
        parent_name = step


def value_at(root: Any, path: Path) -> Any:
    """The value at a path, or ABSENT."""
    value, parent_name = root, ""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step, ABSENT)
        elif isinstance(value, list) and isinstance(step, Item):
            index = _index_of(step, parent_name, value)
            value = ABSENT if index is None else value[index]
        else:
            return ABSENT
        parent_name = step
    return value


def remove_at(root: Any, path: Path) -> None:
    """Delete the value at a path, if there is one."""
    found = list(walk(root, path))
    if len(found) == len(path):
        parent = found[-2][1] if len(found) > 1 else root
        del parent[found[-1][0]]


def shape(path: Path) -> str:
    """The path without its items' keys, as the data tables write it: `spec.containers[].env[]`."""
    return "".join("[]" if isinstance(step, Item) else f".{step}" for step in path)[1:]


def starts_with(path: Path, prefix: Path) -> bool:
    return path[: len(prefix)] == prefix


def overlap(one: Path, other: Path) -> bool:
    """Whether the paths are equal, or one lies inside the other."""
    return starts_with(one, other) or starts_with(other, one)


def is_container(path: Path) -> bool:
    return len(path) == 3 and path[1] in CONTAINER_LISTS


def is_indexed(step: str) -> bool:
    """Whether a step goes by an item's position, which other items can shift."""
    return isinstance(step, Item) and step.startswith("#")


def children(value: Any, path: Path = ()) -> list[tuple[str, Any]]:
    """The step to each part of a value that stands at `path`, with that part."""
    if isinstance(value, list):
        return list(zip(item_steps(path[-1] if path else "", value), value, strict=True))
    return list(value.items()) if isinstance(value, dict) else []


def descendants(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every path inside a value, parents first."""
    for step, child in children(value, path):
        yield (*path, step), child
        yield from descendants(child, (*path, step))
