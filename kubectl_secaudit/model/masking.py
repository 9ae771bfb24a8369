"""Keeps secrets out of reports. Whoever builds a result masks what goes into it."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from kubectl_secaudit.model.field_path import Item, Path
from kubectl_secaudit.model.wellknown import LAST_APPLIED

MASK = "***"

_SECRET_WORD = (
    r"passw(?:or)?d|passphrase|secret|token|credential|api[_.-]?key|private[_.-]?key"
    r"|(?:admin|db|master|require|root|user)pass|(?:account|license)key"
    r"|access[_.-]?key|authorization|cookie|connection[_.-]?string"
    r"|(?<![a-z])(?:pass|pwd|pw|auth|dsn|salt|creds)(?![a-z])|(?<=[a-z0-9][_-])key(?![a-z])"
)
# In free text, `key=` and `topologyKey=` are too common to count.
_SECRET_NAME = re.compile(rf"(?i:{_SECRET_WORD})|^KEY$|(?<=[a-z])(?:Pass|Pwd|Auth|Key)$")
# Each pattern's last group is the secret.
_SECRET_TEXT = (
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))",
    r"://[^/\s:@]{0,200}:([^\s/]{1,500})(?=@)",
    r"(?<![\w/])\w{1,64}:([^\s/]{1,500})(?=@(?:tcp|unix)\()",
    r"(?<!\S)(?:-u|--user)[ =][\"']?[a-zA-Z][\w.@-]{0,63}:([^\s\"']+)",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]+)",
    r"\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"\b((?:AKIA|ASIA)[0-9A-Z]{16}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|xox[abprs]-[\w-]{10,}|[sr]k[-_](?:live|test|proj|ant)[-_][\w-]{10,}|sk-\w{20,}"
    r"|AIza[\w-]{30,}|hv[sb]\.[\w-]{20,})",
    r"\b(?:Bearer|Basic) ((?=[\w.~+/=-]*[0-9A-Z=])[\w.~+/=-]{8,})",
    rf"(?i)(?:{_SECRET_WORD})[\w.-]{{0,40}}='([^'\n]{{1,500}})(?=')",
    rf'(?i)(?:{_SECRET_WORD})[\w.-]{{0,40}}="([^"\n]{{1,500}})(?=")',
    # A flag's value in a shell line. A plain word after a flag is more likely prose.
    rf"(?<!\S)--[\w-]{{0,40}}?(?i:{_SECRET_WORD}) +(?![-/$])[\"']?([a-z]*[0-9A-Z][^\s\"']*)",
    rf"(?i)(?:{_SECRET_WORD})[\w.-]{{0,40}}=(?!=)(?!(?:true|false)\b)[\"']?([^\s\"'&;,]+)",
    rf"(?i)(?:{_SECRET_WORD})[\w.-]{{0,40}}\\?\": ?\\?\"([^\"\\]+)",
    # A line of YAML, and a variable or header as Go, JSON or Python prints it.
    rf"(?im)^[ \t]{{0,40}}[\w.-]{{0,40}}?(?:{_SECRET_WORD}): +(?!(?:true|false)$)(\S+)$",
    rf"(?i)(?:{_SECRET_WORD})[\w.-]{{0,40}}[\\\"', ]{{1,8}}value[\\\"']{{0,2}}: ?[\\\"']{{0,2}}"
    r"([^\s\\\"',}\]]+)",
)
_LONG_TOKEN = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/_-]{32,}={0,2}")
_NEVER_SECRET = frozenset(("", "true", "false"))
_SHORTEST_SCRUBBED = 4


@cache
def _text_patterns() -> list[re.Pattern[str]]:
    """Compiled on first use, which a run with no findings never reaches."""
    return [re.compile(pattern) for pattern in _SECRET_TEXT]


def mask_text(text: str) -> str:
    """Mask what is recognisably a secret in free text: keys, tokens, `password=...`."""
    for pattern in _text_patterns():
        text = pattern.sub(_mask_last_group, text)
    return text


def _mask_last_group(match: re.Match[str]) -> str:
    return match[0][: match.start(1) - match.start()] + MASK


def _mask_named(name: object, value: str) -> str:
    if value.lower() in _NEVER_SECRET:
        return value
    is_token = _LONG_TOKEN.fullmatch(value) and not value.startswith("/")
    return MASK if is_token or _SECRET_NAME.search(str(name)) else mask_text(value)


def mask_value(value: Any, path: Path = ()) -> Any:
    """A copy of a value with its secrets masked. `path` says where in a pod it stands."""
    if isinstance(value, str):
        return _mask_string(value, path)
    if isinstance(value, list):
        return _mask_list(value, path)
    if not isinstance(value, dict):
        return value
    masked = {key: mask_value(child, (*path, key)) for key, child in value.items()}
    if isinstance(value.get("value"), str) and "name" in value:
        masked["value"] = _mask_named(value["name"], value["value"])
    if value.get("kind") == "Secret":
        for field in {"data", "stringData"} & value.keys():
            masked[field] = (
                dict.fromkeys(value[field], MASK) if isinstance(value[field], dict) else MASK
            )
    return masked


def mask_foreign(value: Any, path: Path) -> Any:
    """As `mask_value`, for a field that is no part of the API, where any key may name a secret."""
    if isinstance(value, dict):
        return {key: mask_foreign(child, (*path, key)) for key, child in mask_value(value).items()}
    if isinstance(value, list):
        return [mask_foreign(child, path) for child in mask_value(value)]
    is_flag = value is None or isinstance(value, bool)
    names_secret = not is_flag and any(_SECRET_NAME.search(step) for step in path[-2:])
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
    masked = [mask_value(value, (*path, Item(""))) for value in values]
    for index, (flag, value) in enumerate(pairwise(values), start=1):
        is_flag = isinstance(flag, str) and flag.startswith("-") and "=" not in flag
        if is_flag and isinstance(value, str) and not value.startswith("-"):
            in_context = mask_text(f"{flag} {value}").removeprefix(f"{flag} ")
            by_name = _mask_named(flag, value)
            masked[index] = in_context if by_name == value else by_name
    return masked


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
        for pattern in _text_patterns():
            yield from (match[1] for match in pattern.finditer(value))
    elif isinstance(value, dict) and isinstance(masked, dict):
        for key, child in value.items():
            yield from _masked_strings(child, masked[key])
    elif isinstance(value, list) and isinstance(masked, list):
        for child, masked_child in zip(value, masked, strict=True):
            yield from _masked_strings(child, masked_child)
