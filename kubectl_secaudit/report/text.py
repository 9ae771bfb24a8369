"""Keeps text from a manifest or a cluster plain text, wherever it is shown."""

import io
import json
import re
from typing import Any, NamedTuple

# CI runners obey `##[...]`, `##vso[...]` or `##teamcity[...]` anywhere in a log line, and GitHub
# Actions also `::name::` at a line's start.
_LOG_COMMAND = re.compile(r"(?<=#)#(?=\w*\[)")
_LEADING_COLONS = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)
_UNUSUAL = re.compile(r"[^\n -~]")
_LINE_BREAKS = re.compile(r"[\r\n\t]+")


class Screen(NamedTuple):
    width: int = 100
    color: bool = False


def escape(character: str) -> str:
    """The character as JSON would escape it."""
    return json.dumps(character)[1:-1] if character > "\x7f" else f"\\u{ord(character):04x}"


def printable(text: str) -> str:
    """Spell out control, bidirectional and invisible characters. Line feeds stay."""
    return _UNUSUAL.sub(
        lambda found: found[0] if found[0].isprintable() else escape(found[0]), text
    )


def one_line(text: str) -> str:
    return text if text.isprintable() else printable(_LINE_BREAKS.sub(" ", text))


def without_log_commands(text: str) -> str:
    """Defuse what a CI runner would obey. Inside a JSON string, the meaning stays the same."""
    if "##" in text:
        text = _LOG_COMMAND.sub(lambda found: escape(found[0]), text)
    return _LEADING_COLONS.sub(lambda found: found[1] + escape(":"), text) if "::" in text else text


def log_line(text: str) -> str:
    return without_log_commands(one_line(text))


def json_text(value: Any) -> str:
    """JSON in ASCII alone, and so safe on any terminal."""
    # json.dumps would hold every token as a string of its own, five times the text's size.
    buffer = io.StringIO()
    json.dump(value, buffer, indent=2)
    text = buffer.getvalue().replace("\x7f", escape("\x7f"))
    return without_log_commands(text) + "\n"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
