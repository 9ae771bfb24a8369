"""A value as a table's cell shows it: whole if it is short, and never as a piece of JSON."""

import re
from typing import Any

from kubectl_secaudit.diff.additions import plain_text
from kubectl_secaudit.model.additions import Addition
from kubectl_secaudit.model.field_path import MERGE_KEYS, Item, Path
from kubectl_secaudit.model.phrases import count, first_of

_LONGEST = 100
_MOST_ITEMS_NAMED = 3
# An image or a path is a name that someone will search for, so it may be longer.
_NAME = re.compile(r"[\w./:@-]{1,255}", re.ASCII)
_JSON_START = re.compile(r'\{\s*"|\[\s*["{\[\d]')


def value_text(value: Any, path: Path) -> str:
    """The part that matters of the value at this path. None is a missing value."""
    if value is None:
        return "-"
    if isinstance(value, dict) and len(path) > 1 and isinstance(path[-1], Item):
        # The path already says which item it is.
        value = {k: v for k, v in value.items() if k != MERGE_KEYS.get(path[-2])} or value
    if isinstance(value, dict):
        return _fields_text(value)
    if isinstance(value, list) and value:
        return _items_text(value, MERGE_KEYS.get(path[-1]) if path else None)
    return shortened(plain_text(value))


def _fields_text(fields: dict[str, Any]) -> str:
    if list(fields) in (["type"], ["value"]):
        return shortened(plain_text(*fields.values()))
    if isinstance(fields.get("image"), str):
        return shortened(fields["image"])
    text = plain_text(fields)
    return text if len(text) <= _LONGEST else f"fields {first_of(list(fields), 6)}"


def _items_text(items: list[Any], merge_key: str | None) -> str:
    if merge_key:
        names = [each.get(merge_key) if isinstance(each, dict) else each for each in items]
        return first_of([shortened(plain_text(name)) for name in names], _MOST_ITEMS_NAMED)
    text = plain_text(items)
    if len(text) > _LONGEST and isinstance(items[0], dict):
        return count(len(items), "item")
    return shortened(text)


def shortened(text: str) -> str:
    """Long text loses its end. If it holds JSON, that is left out whole."""
    if not text.strip() or text == "-":
        return f'"{text}"'
    if len(text) <= _LONGEST or _NAME.fullmatch(text):
        return text
    start = _JSON_START.split(text, maxsplit=1)[0][: _LONGEST // 2].rstrip()
    return f"{start}... ({len(text)} characters)" if start else f"JSON of {len(text)} characters"


def powers_of(addition: Addition) -> list[str]:
    """Its privileges, the node's ports that it takes, and the node's paths that it reaches."""
    return [*addition.privileges, *(f"hostPath:{path}" for path in addition.host_paths)]


def addition_text(addition: Addition) -> str:
    """Such as `mesh/init:1.2 (position 1; NET_ADMIN, NET_RAW)`."""
    remarks = [f"position {addition.position}"] if addition.kind == "init container" else []
    # The value of a volume or of a security setting already says what it grants.
    is_evident = addition.kind == "volume" or "securityContext" in addition.path
    if not is_evident and (powers := powers_of(addition)):
        remarks.append(", ".join(powers))
    text = shortened(addition.value)
    return f"{text} ({'; '.join(remarks)})" if remarks else text
