"""Reads an exceptions file strictly, since a key that is skipped would widen its entry."""

import difflib
import re
from collections.abc import Callable, Collection
from datetime import date
from typing import Any

from kubectl_secaudit.manifests.document import Document
from kubectl_secaudit.manifests.read import read_documents
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.exceptions import API_VERSION, KIND, MATCHERS, Entry
from kubectl_secaudit.model.masking import mask_glob, mask_text

_FILE_KEYS = ("apiVersion", "kind", "exceptions")
_ENTRY_KEYS = (*MATCHERS, "reason", "expires")
# A denied or unchecked workload has none of these.
_NEVER_WITH_REASON_CODE = ("container", "path", "volume", "source")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class _Fault(Exception):
    def __init__(self, message: str, *steps: str | int) -> None:
        super().__init__(message)
        self.steps = steps


def read_entries(data: bytes, name: str, warn: Callable[[str], None]) -> list[Entry]:
    entries = []
    for document in read_documents(data, name, warn):
        try:
            for index, item in enumerate(_items(document.value)):
                entries.append(_entry(item, ("exceptions", index), name, document))
        except _Fault as fault:
            raise InputError(f"{name}:{document.line(fault.steps)}: {fault}.") from None
    return entries


def _items(value: Any) -> list[Any]:
    if not isinstance(value, dict) or "apiVersion" not in value:
        raise _Fault(f"this is no exceptions file; one starts with `apiVersion: {API_VERSION}`")
    version = str(value["apiVersion"])
    if version != API_VERSION and version.startswith("secaudit.dev/"):
        raise _Fault(
            f"this plugin reads {API_VERSION}, not {version}; upgrade the plugin to read this file",
            "apiVersion",
        )
    for key, wanted in (("apiVersion", API_VERSION), ("kind", KIND)):
        if value.get(key, wanted) != wanted:
            raise _Fault(f"an exceptions file has the {key} {wanted}, not {value[key]!r}", key)
    _refuse_unknown_keys(value, _FILE_KEYS, ())
    if "exceptions" not in value or not isinstance(value["exceptions"], list | None):
        raise _Fault("`exceptions` must be a list of entries", "exceptions")
    return value["exceptions"] or []


def _entry(item: Any, at: tuple[str, int], name: str, document: Document) -> Entry:
    if not isinstance(item, dict):
        raise _Fault("an entry must be a mapping, such as {workload: web, reason: ...}", *at)
    _refuse_unknown_keys(item, _ENTRY_KEYS, at)
    globs = {key: _text(item, key, at) for key in MATCHERS if key in item}
    if not globs:
        raise _Fault(f"this entry has no matcher; give it one of {', '.join(MATCHERS)}", *at)
    if "reason" not in item:
        raise _Fault("this entry has no `reason`; say why the finding is accepted", *at)
    for key in _NEVER_WITH_REASON_CODE:
        if key in globs and "reasonCode" in globs:
            raise _Fault(f"nothing has both a reasonCode and a {key}; write two entries", *at, key)
    if globs.get("workload", "").count("/") > 1:
        raise _Fault(
            "write `workload` as NAME or Kind/NAME, and `namespace` apart", *at, "workload"
        )
    if "message" in globs:
        # An earlier release masked less, and reports repeat an entry's matchers.
        globs["message"] = mask_glob(globs["message"])
    reason = mask_text(_text(item, "reason", at))
    return Entry(globs, reason, _expiry(item, at), name, document.line(at))


def _refuse_unknown_keys(
    mapping: dict[str, Any], known: Collection[str], at: tuple[str | int, ...]
) -> None:
    for key in mapping:
        if key not in known:
            nearest = difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"did you mean `{nearest[0]}`" if nearest else f"use {', '.join(known)}"
            raise _Fault(f"unknown key {key!r} ({hint})", *at, key)


def _text(item: dict[str, Any], key: str, at: tuple[str, int]) -> str:
    value = item[key]
    if value is None or (isinstance(value, str) and not value.strip()):
        raise _Fault(f"`{key}` is empty; give it a value", *at, key)
    if isinstance(value, list):
        raise _Fault(f"`{key}` takes one text; use `*`, or an entry for each value", *at, key)
    if not isinstance(value, str):
        raise _Fault(f"`{key}` must be text; put it in quotes", *at, key)
    return value.strip()


def _expiry(item: dict[str, Any], at: tuple[str, int]) -> date | None:
    value = item.get("expires")
    if value is None:
        return None
    try:
        return date.fromisoformat(value if _DATE.fullmatch(str(value)) else "")
    except ValueError:
        raise _Fault(
            f"`expires` must be a date as YYYY-MM-DD, not {value!r}", *at, "expires"
        ) from None
