"""Fields that the server does not know. It drops each with a warning, before any webhook runs."""

import json
import re
from collections.abc import Iterable, Iterator

from kubectl_secaudit.model.field_path import Path, descendants, walk
from kubectl_secaudit.model.objects import Json

_WARNING = re.compile(r'unknown field (".*")')


def warned_fields(warnings: Iterable[str]) -> Iterator[str]:
    for warning in warnings:
        if match := _WARNING.fullmatch(warning):
            try:
                yield json.loads(match[1])
            except ValueError:
                yield match[1][1:-1]


def indexed_spelling(root: Json, path: Path) -> str:
    """A path as the server's messages spell it: `spec.containers[0].name`."""
    keys = (key for key, _ in walk(root, path))
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]


def unknown_paths(template: Json, warnings: Iterable[str], prefix: tuple[str, ...]) -> list[Path]:
    """The paths in a template that the warnings name. `prefix` is where the template stood."""
    fields = set(warned_fields(warnings))
    if not fields:
        return []
    return [
        path
        for path, _ in descendants(template)
        if ".".join((*prefix, indexed_spelling(template, path))) in fields
    ]
