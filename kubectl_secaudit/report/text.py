"""Keeps text from a manifest or a cluster plain text, wherever it is shown."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

# CI runners obey `##[...]`, `##vso[...]` or `##teamcity[...]` anywhere in a log line, and GitHub
# Actions also `::name::` at a line's start.
_LOG_COMMAND = re.compile(r"(?<=#)#(?=\w*\[)")
_LEADING_COLONS = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
_UNUSUAL = re.compile(r"[^\n -~]")
_LINE_BREAKS = re.compile(r"[\r\n\t]+")


T = TypeVar("T")

Emphasis = Literal["heading", "error", "warning", "mild", "faint"]


class Screen(NamedTuple):
    width: int = 100
    # Styles a piece of text for a terminal. By default nothing is styled.
    paint: Callable[[str, Emphasis], str] = lambda text, emphasis: text
    # False if `width` is only a default, as for a pipe. `-o wide` then never folds a row.
    has_edge: bool = True


def escape(character: str) -> str:
    """The character as JSON would escape it."""
    return json.dumps(character)[1:-1] if character > "\x7f" else f"\\u{ord(character):04x}"


def printable(text: str) -> str:
    """Escape control, bidirectional and invisible characters. Line feeds stay."""
    return _UNUSUAL.sub(
        lambda found: found[0] if found[0].isprintable() else escape(found[0]), text
    )


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(_LINE_BREAKS.sub(" ", text))


def without_log_commands(text: str) -> str:
    """Escape what a CI runner would take for a command. A JSON string keeps its meaning."""
    if "##" in text:
        text = _LOG_COMMAND.sub(lambda found: escape(found[0]), text)
    return _LEADING_COLONS.sub(lambda found: found[1] + escape(":"), text) if "::" in text else text


def log_line(text: str) -> str:
    return without_log_commands(one_line(text))


def json_text(value: Any) -> str:
    """JSON in ASCII alone, and so safe on any terminal."""
    text = json.dumps(value, indent=2).replace("\x7f", escape("\x7f"))
    return without_log_commands(text) + "\n"


def some_of(names: Sequence[object], most: int = 8, see: str = "-o json") -> list[str]:
    """The first few, for a list that is not itself the finding."""
    shown = [str(name) for name in names[:most]]
    more = len(names) - len(shown)
    return [*shown, f"and {more} more (see {see})"] if more else shown


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Items with equal keys together, in the order in which each key first appears."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
