"""Finds the Kubernetes objects in a file, and refuses those that kubectl or a server would."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from kubectl_secaudit.manifests.document import FileOrigin, Lines, Steps, line_at, lines_under
from kubectl_secaudit.manifests.read import iter_documents
from kubectl_secaudit.manifests.shapes import ShapeError, conform
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, containers_of, dig, pack
from kubectl_secaudit.workloads.kinds import (
    BUILTIN_KINDS,
    builtin_named,
    is_custom,
    is_workload,
    kind_of,
)
from kubectl_secaudit.workloads.schema import shape_of

_KUSTOMIZE_GROUP = "kustomize.config.k8s.io/"
_UNRENDERED = "is an unrendered Helm template; pipe `helm template` into `-f -`"


@dataclass(frozen=True, slots=True)
class FileObject:
    """An object with a kind, a name and the right types."""

    value: Json
    file: str
    lines: Lines

    def place(self, steps: Steps = ()) -> str:
        return f"{self.file}:{line_at(self.lines, steps)}"

    def origin(self) -> FileOrigin:
        """A workload's paths start at its pod template, and another object's at its top."""
        keys = kind_of(self.value).template_keys if is_workload(self.value) else ()
        rooted = dig(self.value, *keys), lines_under(self.lines, keys)
        return FileOrigin(self.file, line_at(self.lines), pack(rooted))


def read_objects(data: bytes, name: str, warn: Callable[[str], None]) -> Iterator[FileObject]:
    for document in iter_documents(data, name, warn):
        yield from _objects(document.value, name, document.lines)


def _objects(value: Any, file: str, lines: Lines) -> Iterator[FileObject]:
    found = FileObject(value, file, lines)
    _check_type_fields(found)
    kind, items = value["kind"], value.get("items")
    if not (
        isinstance(items, list) or (kind.endswith("List") and "items" in value) or kind == "List"
    ):
        _check(found)
        yield found
        return
    if not isinstance(items, (list, type(None))):
        raise InputError(f"{found.place(['items'])}: items must be a list; check the dashes.")
    for index, item in enumerate(items or ()):
        if isinstance(item, dict) and not (item.get("kind") or item.get("apiVersion")):
            # The API leaves these off the items of a typed list, such as a DeploymentList.
            item.update(apiVersion=value["apiVersion"], kind=kind.removesuffix("List"))
        yield from _objects(item, file, lines_under(lines, ["items", index]))


def _check_type_fields(found: FileObject) -> None:
    if not isinstance(found.value, dict):
        raise InputError(
            f"{found.place()}: this is not a Kubernetes object; "
            "each document must be a map with an apiVersion and a kind."
        )
    if str(found.value.get("apiVersion")).startswith(_KUSTOMIZE_GROUP):
        raise InputError(f"{found.place()}: this is a kustomization; give its folder to -k.")
    for field in ("kind", "apiVersion"):
        if not (isinstance(found.value.get(field), str) and found.value[field]):
            raise InputError(
                f"{found.place([field])}: {field} is missing or is not text; "
                "add it, or leave the file out if it is not a manifest."
            )


def _check(found: FileObject) -> None:
    obj = found.value
    try:
        _check_version(obj)
        conform(obj, shape_of(obj))
        if not (dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")):
            raise ShapeError("is missing or empty; fill it in", "metadata", "name")
        _check_rendered(obj)
    except ShapeError as error:
        raise InputError(f"{found.place(error.steps)}: {obj['kind']}: {error}.") from None


def _check_version(obj: Json) -> None:
    """A workload under a removed or misspelt type must not pass as an object without pods."""
    if is_custom(obj):
        return
    kind = builtin_named(obj["kind"])
    if kind and kind.api_version != obj["apiVersion"]:
        raise ShapeError(
            f"{obj['apiVersion']} is not served by any supported Kubernetes; "
            f"use {kind.api_version}",
            "apiVersion",
        )
    if not kind and _looks_like_workload(obj):
        raise ShapeError("is not one that has a pod template; check its spelling", "kind")


def _looks_like_workload(obj: Json) -> bool:
    return any(dig(obj, *kind.template_keys, "spec", "containers") for kind in BUILTIN_KINDS)


def _check_rendered(obj: Json) -> None:
    """A quoted template action is valid YAML. These fields can hold none in a real object."""
    for field in ("name", "generateName", "namespace"):
        if "{{" in obj["metadata"].get(field, ""):
            raise ShapeError(_UNRENDERED, "metadata", field)
    if not is_workload(obj):
        return
    keys = (*kind_of(obj).template_keys, "spec")
    spec = dig(obj, *keys)
    for list_name, container in containers_of(spec):
        if "{{" in container.get("image", ""):
            raise ShapeError(
                _UNRENDERED, *keys, list_name, spec[list_name].index(container), "image"
            )
