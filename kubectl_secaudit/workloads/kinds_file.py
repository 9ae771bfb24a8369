"""Reads the files of --workload-kinds, which say where more custom kinds hold pod templates."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from kubectl_secaudit.manifests.objects import TEXT, Record, ShapeError, conform, record
from kubectl_secaudit.manifests.read import read_documents, read_file
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.exceptions import API_VERSION
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.workloads.operators import OPERATOR_PLACES, Place, Places

_KIND = "WorkloadKinds"
_GROUP_NAME = r"[a-z0-9-]+(\.[a-z0-9-]+)+"
_KIND_NAME = r"[A-Z][A-Za-z0-9-]*"
_PATH = r"[A-Za-z0-9_-]+(\[\])*(\.([A-Za-z0-9_-]+|\*)(\[\])*)*"

_ENTRY = record(texts="group! kind!", templates=[TEXT])
_FILE = record(texts="apiVersion kind", kinds=[_ENTRY])


def read_places(paths: Sequence[str], warn: Callable[[str], None]) -> Places:
    """The places of the well-known operators, with those that the files add."""
    places = dict(OPERATOR_PLACES)
    for path in paths:
        documents = read_documents(read_file(path), path, warn)
        if not documents:
            raise InputError(f"{path} is empty. Check the path of --workload-kinds.")
        for document in documents:
            try:
                entries = list(_entries(document.value))
            except ShapeError as error:
                problem = str(error).strip()
                raise InputError(f"{path}:{document.line(error.steps)}: {problem}.") from None
            for key, added in entries:
                places[key] = (*places.get(key, ()), *added)
    return places


def _entries(value: Any) -> Iterator[tuple[tuple[str, str], list[Place]]]:
    _check_header(value)
    _refuse_unknown_keys(value, _FILE)
    conform(value, record(kinds=[record()]))
    if "kinds" not in value:
        raise ShapeError("is missing or empty; list the custom kinds under it", "kinds")
    for index, entry in enumerate(value["kinds"]):
        try:
            _check_entry(entry)
        except ShapeError as error:
            error.steps[:0] = ["kinds", index]
            raise
        yield (entry["group"], entry["kind"]), [Place(path) for path in entry["templates"]]


def _check_header(value: Any) -> None:
    version = dig(value, "apiVersion")
    if version != API_VERSION and str(version).startswith("secaudit.dev/"):
        raise ShapeError(f"must be {API_VERSION}; correct it, or upgrade the plugin", "apiVersion")
    if version != API_VERSION or value.get("kind", _KIND) != _KIND:
        raise ShapeError(
            "this is not a file for --workload-kinds; "
            f"one starts with `apiVersion: {API_VERSION}` and `kind: {_KIND}`"
        )


def _check_entry(entry: Json) -> None:
    _refuse_unknown_keys(entry, _ENTRY)
    conform(entry, _ENTRY)
    if not re.fullmatch(_GROUP_NAME, entry["group"]):
        raise ShapeError(
            "must be the API group of a custom resource, with no version, such as ray.io", "group"
        )
    if not re.fullmatch(_KIND_NAME, entry["kind"]):
        raise ShapeError("must be written as in the objects, such as RayCluster", "kind")
    if "templates" not in entry:
        raise ShapeError("is missing or empty; list the path of each pod template", "templates")
    for index, path in enumerate(entry["templates"]):
        if not re.fullmatch(_PATH, path):
            raise ShapeError(
                "must be a path such as spec.groups[].template, "
                "in which [] is each item of a list and * is each key of a map",
                "templates",
                index,
            )


def _refuse_unknown_keys(mapping: Json, shape: Record) -> None:
    for key in mapping:
        if key not in shape.fields:
            nearest = difflib.get_close_matches(key.lower(), shape.fields, n=1)
            hint = f"write `{nearest[0]}`" if nearest else f"use {', '.join(shape.fields)}"
            raise ShapeError(f"is not a known key; {hint}", key)
