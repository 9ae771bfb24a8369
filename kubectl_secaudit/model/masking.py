"""Keeps secrets out of reports. Whoever builds a result masks what goes into it."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from kubectl_secaudit.model.field_path import Item, Path, value_at
from kubectl_secaudit.model.secret_patterns import (
    Client,
    Span,
    client_named,
    is_secret,
    is_secret_name,
    looks_like_attached_password,
    secret_spans,
)
from kubectl_secaudit.model.wellknown import LAST_APPLIED

MASK = "***"

_SHORTEST_SCRUBBED = 4


@lru_cache(maxsize=4096)
def mask_text(text: str) -> str:
    """Mask what is recognisably a secret in free text: keys, tokens, `password=...`."""
    return _masked(text, secret_spans(text))


def mask_glob(glob: str) -> str:
    """Mask a pattern for messages, so that it matches them once they are masked too.

    The mask is itself a wildcard. A part that already has one inside is no literal secret.
    """
    spans = secret_spans(glob)
    literal = ((start, end, glob[start:end].rstrip("*")) for start, end in spans)
    return _masked(glob, [(start, end) for start, end, text in literal if text and "*" not in text])


def _masked(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in spans:
        parts += text[position:start], MASK
        position = end
    return "".join([*parts, text[position:]])


def _mask_named(name: object, value: str) -> str:
    return MASK if is_secret(str(name), value) else _masked(value, secret_spans(value, str(name)))


def mask_value(value: Any, path: Path = ()) -> Any:
    """A copy of a value with its secrets masked. `path` says where in a pod it stands."""
    if isinstance(value, str):
        return _mask_string(value, path)
    if isinstance(value, list):
        return _mask_list(value, path)
    if not isinstance(value, dict):
        return value
    is_named = "name" in value and isinstance(value.get("value"), str)
    masked = {
        key: _mask_named(value["name"], child)
        if is_named and key == "value"
        else mask_value(child, (*path, key))
        for key, child in value.items()
    }
    if isinstance(command := value.get("command"), list) and isinstance(value.get("args"), list):
        masked["args"] = _mask_list([*command, *value["args"]], path)[len(command) :]
    if value.get("kind") == "Secret":
        for field in {"data", "stringData"} & value.keys():
            masked[field] = (
                dict.fromkeys(value[field], MASK) if isinstance(value[field], dict) else MASK
            )
    return masked


def mask_part(value: Any, path: Path, pod: Any) -> Any:
    """As `mask_value`, for a part of this pod. What stands beside a value can make it a secret."""
    if path[-1:] == ("args",) and isinstance(value, list):
        return mask_value({"command": _words(pod, path[:-1], "command"), "args": value})["args"]
    if path[-2:-1] in (("command",), ("args",)) and isinstance(value, str):
        line = _words(pod, path[:-2], "command") + _words(pod, path[:-2], "args")
        # The word may be there twice, and be a secret only once.
        forms = (_mask_word(*each) for each in _in_context(line) if each[0] == value)
        return next((form for form in forms if form != value), mask_text(value))
    if path[-1:] == ("value",) and isinstance(name := value_at(pod, (*path[:-1], "name")), str):
        return mask_value({"name": name, "value": value})["value"]
    return mask_value(value, path)


def _words(pod: Any, holder: Path, field: str) -> list[str]:
    words = value_at(pod, (*holder, field))
    return [word for word in words if isinstance(word, str)] if isinstance(words, list) else []


def mask_foreign(value: Any, path: Path) -> Any:
    """As `mask_value`, for a field that is no part of the API, where any key may name a secret."""
    if isinstance(value, dict):
        return {key: mask_foreign(child, (*path, key)) for key, child in mask_value(value).items()}
    if isinstance(value, list):
        return [mask_foreign(child, path) for child in mask_value(value)]
    is_flag = value is None or isinstance(value, bool)
    names_secret = not is_flag and any(is_secret_name(step) for step in path[-2:])
    return MASK if names_secret else mask_value(value, path)


def _mask_string(value: str, path: Path) -> str:
    if path[-1:] == (LAST_APPLIED,):
        return MASK
    if path[-2:-1] in (("annotations",), ("volumeAttributes",), ("options",)):
        return _mask_named(path[-1].rpartition("/")[2], value)
    if path[-1:] == ("value",) and path[-3:-2] == ("env",):
        return _mask_named(path[-2], value)
    return mask_text(value)


def _mask_list(values: list[Any], path: Path) -> list[Any]:
    words = _in_context(value if isinstance(value, str) else "" for value in values)
    return [
        _mask_word(*word) if isinstance(value, str) else mask_value(value, (*path, Item("")))
        for value, word in zip(values, words, strict=True)
    ]


def _in_context(words: Iterable[str]) -> Iterator[tuple[str, str, Client | None]]:
    """Each word of a command line, with the one before it and the program that reads it."""
    previous, client = "", None
    for word in words:
        yield word, previous, client
        previous, client = word, client_named(word) or client


def _mask_word(word: str, previous: str, client: Client | None) -> str:
    if client and word.startswith(client.flag):
        return client.flag + _mask_named("password", word.removeprefix(client.flag))
    if word.startswith("-"):
        return f"-p{MASK}" if looks_like_attached_password(word) else mask_text(word)
    if client and client.may_be_apart and previous == client.flag:
        return _mask_named("password", word)
    if not previous.startswith("-") or "=" in previous:
        return mask_text(word)
    if is_secret(previous, word):
        return MASK
    start = len(previous) + 1
    after_flag = (span for span in secret_spans(f"{previous} {word}") if span[1] > start)
    masked = _masked(word, ((max(begin - start, 0), end - start) for begin, end in after_flag))
    return mask_text(masked)


class Secrets:
    """The secret values of some objects, to scrub from messages that may quote them."""

    def __init__(self, *objects: Any) -> None:
        found = {text for obj in objects for text in _masked_strings(obj, mask_value(obj))}
        # A server quotes a value with its special characters escaped.
        found |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in found}
        self._values = sorted(
            (text for text in found if len(text) >= _SHORTEST_SCRUBBED),
            key=lambda text: (-len(text), text),
        )

    def scrub(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return mask_text(text)


def _masked_strings(value: Any, masked: Any) -> Iterator[str]:
    if value == masked:
        return
    if isinstance(value, str):
        yield value
        yield from (value[start:end] for start, end in secret_spans(value))
        yield from _hidden_parts(value, masked)
    elif isinstance(value, dict) and isinstance(masked, dict):
        for key, child in value.items():
            yield from _masked_strings(child, masked[key])
    elif isinstance(value, list) and isinstance(masked, list):
        for child, masked_child in zip(value, masked, strict=True):
            yield from _masked_strings(child, masked_child)


def _hidden_parts(value: str, masked: str) -> Iterator[str]:
    """What each mask in `masked` stands for."""
    first, *shown = masked.split(MASK)
    position = len(first)
    for index, part in enumerate(shown, start=1):
        end = len(value) - len(part) if index == len(shown) else value.find(part, position)
        if end < position:
            return
        yield value[position:end]
        position = end + len(part)
