"""Refuses an object in a file that kubectl or the server would reject."""

from kubectl_secaudit.manifests.objects import FileObject, ShapeError, as_steps, conform
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, containers_of, dig
from kubectl_secaudit.workloads.kinds import (
    BUILTIN_KINDS,
    builtin_named,
    is_custom,
    is_workload,
    kind_of,
)
from kubectl_secaudit.workloads.workload import shape_of

_UNRENDERED = "is an unrendered Helm template; pipe `helm template` into `-f -`"


def check_object(found: FileObject) -> None:
    """Raise an InputError for an object that kubectl or the server would reject."""
    obj = found.value
    try:
        _check_version(obj)
        conform(obj, shape_of(obj))
        if not (dig(obj, "metadata", "name") or dig(obj, "metadata", "generateName")):
            raise ShapeError("is missing or empty; fill it in", "metadata", "name")
        _check_rendered(obj)
    except ShapeError as error:
        raise input_error(found, error) from None


def input_error(found: FileObject, error: ShapeError) -> InputError:
    return InputError(f"{found.place(error.steps)}: {found.value['kind']}: {error}.")


def _check_version(obj: Json) -> None:
    """Reject a workload with a removed version or a mistyped kind, which would go unchecked."""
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
        raise ShapeError("is not a known workload kind; check its spelling", "kind")


def _looks_like_workload(obj: Json) -> bool:
    return any(dig(obj, *kind.template_keys, "spec", "containers") for kind in BUILTIN_KINDS)


def _check_rendered(obj: Json) -> None:
    """Reject `{{` in a name or an image. Quoted, it is valid YAML, so the reader accepts it."""
    for key in ("name", "generateName", "namespace"):
        if "{{" in obj["metadata"].get(key, ""):
            raise ShapeError(_UNRENDERED, "metadata", key)
    if is_workload(obj):
        check_images(obj, kind_of(obj).template_keys)


def check_images(obj: Json, template_keys: tuple[str, ...]) -> None:
    spec = dig(obj, *template_keys, "spec")
    keys = (*as_steps(template_keys), "spec")
    for list_name, container in containers_of(spec):
        if "{{" in container.get("image", ""):
            raise ShapeError(
                _UNRENDERED, *keys, list_name, spec[list_name].index(container), "image"
            )
