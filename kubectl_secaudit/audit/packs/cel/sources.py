"""Reads a pack's documents from a file, a folder or a ConfigMap."""

import base64
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kubectl_secaudit.manifests.inputs import read_inputs
from kubectl_secaudit.manifests.read import read_documents, read_file
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json

Warn = Callable[[str], None]


def objects_in_path(path: Path, warn: Warn) -> list[Json]:
    if path.is_dir():
        return _objects(_visible_files(path), warn)
    return _objects([(str(path), read_file(str(path)))], warn)


def objects_in_config_map(config_map: Json, warn: Warn) -> list[Json]:
    files = {key: text.encode() for key, text in (config_map.get("data") or {}).items()}
    # `kubectl create configmap --from-file` puts a file here if it is not UTF-8.
    for key, encoded in (config_map.get("binaryData") or {}).items():
        files[key] = base64.b64decode(encoded)
    name = config_map["metadata"]["name"]
    return _objects(((f"ConfigMap {name}, key {key}", files[key]) for key in sorted(files)), warn)


def _visible_files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """A mounted ConfigMap has each file again under `..data`, and a checkout has `.github`."""
    for name, data in read_inputs([str(folder)], recursive=True):
        if not any(part.startswith(".") for part in Path(name).relative_to(folder).parts):
            yield name, data


def _objects(files: Iterable[tuple[str, bytes]], warn: Warn) -> list[Json]:
    objects = []
    for name, data in files:
        for document in read_documents(data, name, warn):
            for obj in _unlisted(document.value):
                _refuse_mistyped(obj, f"{name}:{document.line()}")
                objects.append(obj)
    return objects


def _unlisted(value: object) -> Iterator[Json]:
    if not isinstance(value, dict):
        return
    if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for item in value["items"]:
            yield from _unlisted(item)
    else:
        yield value


def _refuse_mistyped(obj: Json, place: str) -> None:
    """Other documents are passed over, so a policy with a misspelt kind must not be one."""
    spec = obj.get("spec")
    is_policy = isinstance(spec, dict) and {"matchConstraints", "validations"} <= spec.keys()
    if is_policy and obj.get("kind") != "ValidatingAdmissionPolicy":
        raise InputError(
            f"{place} has validations, but its kind is {obj.get('kind')}. "
            "A pack takes the kind ValidatingAdmissionPolicy."
        )
