"""Reads an exceptions file strictly, since a key that is skipped would widen its entry."""

from collections.abc import Callable
from typing import Any

from kubectl_secaudit.exception_files.read_entry import Fault, read_entry, refuse_unknown_keys
from kubectl_secaudit.manifests.read import read_documents
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.exceptions import API_VERSION, KIND, Entry

_FILE_KEYS = ("apiVersion", "kind", "exceptions")


def read_entries(data: bytes, name: str, warn: Callable[[str], None]) -> list[Entry]:
    entries = []
    for document in read_documents(data, name, warn):
        at: tuple[str | int, ...] = ()
        try:
            for index, item in enumerate(_items(document.value)):
                at = ("exceptions", index)
                entries.append(read_entry(item, name, document.line(at)))
        except Fault as fault:
            raise InputError(f"{name}:{document.line((*at, *fault.steps))}: {fault}.") from None
    return entries


def _items(value: Any) -> list[Any]:
    if not isinstance(value, dict) or "apiVersion" not in value:
        raise Fault(f"this is no exceptions file; one starts with `apiVersion: {API_VERSION}`")
    version = str(value["apiVersion"])
    if version != API_VERSION and version.startswith("secaudit.dev/"):
        raise Fault(
            f"this plugin reads {API_VERSION}, not {version}; upgrade the plugin to read this file",
            "apiVersion",
        )
    for key, wanted in (("apiVersion", API_VERSION), ("kind", KIND)):
        if value.get(key, wanted) != wanted:
            raise Fault(f"an exceptions file has the {key} {wanted}, not {value[key]!r}", key)
    refuse_unknown_keys(value, _FILE_KEYS)
    if "exceptions" not in value or not isinstance(value["exceptions"], list | None):
        raise Fault("`exceptions` must be a list of entries", "exceptions")
    return value["exceptions"] or []
