"""Replaces generated names with stable ones, so that two runs print the same bytes."""

import re
from functools import lru_cache
from typing import Any

from kubectl_secaudit.model.field_path import Path
from kubectl_secaudit.model.wellknown import LONGEST_NAME_PREFIX, TOKEN_VOLUME_PREFIX

# The server draws a generated name's suffix from these characters.
_SUFFIX = "[bcdfghjklmnpqrstvwxz2456789]{5}"
_SUFFIXED = re.compile(rf"(?<![\w.-])([\w.-]{{1,{LONGEST_NAME_PREFIX}}}){_SUFFIX}(?![\w-])")
_TOKEN_VOLUME = re.compile(rf"{TOKEN_VOLUME_PREFIX}{_SUFFIX}\b")
_STABLE_TOKEN_VOLUME = f"{TOKEN_VOLUME_PREFIX}*"


def stable_text(text: str, generate_name: str | None = None) -> str:
    if generate_name and (prefix := generate_name[:LONGEST_NAME_PREFIX]) in text:
        text = _SUFFIXED.sub(lambda name: f"{prefix}*" if name[1] == prefix else name[0], text)
    return _TOKEN_VOLUME.sub(_STABLE_TOKEN_VOLUME, text)


def with_token_volume(text: str, name: str) -> str:
    return _TOKEN_VOLUME.sub(lambda _: name, text)


def stable_value(value: Any) -> Any:
    if isinstance(value, str):
        return stable_text(value)
    if isinstance(value, list):
        return [stable_value(item) for item in value]
    if isinstance(value, dict):
        return {key: stable_value(value[key]) for key in sorted(value)}
    return value


@lru_cache(maxsize=4096)
def stable_path(path: Path) -> Path:
    return tuple(type(step)(stable_text(step)) for step in path)
