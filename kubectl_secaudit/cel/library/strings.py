"""String functions. Patterns run on RE2: it has the server's syntax and never backtracks."""

from functools import lru_cache
from typing import Any

from kubectl_secaudit.cel.errors import CelUnavailable
from kubectl_secaudit.cel.library.values import Function


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Any:
    try:
        import re2
    except ImportError:
        raise CelUnavailable("google-re2") from None
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise ValueError(f"{pattern!r} is not an RE2 regular expression") from None


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    found: list[str] = []
    previous_end = -1
    for match in _compile(pattern).finditer(text):
        if len(found) == limit:
            break
        # Go skips an empty match right after another match.
        if match.end() != previous_end:
            found.append(match.group())
        previous_end = match.end()
    return found


def _unspaced(value: Any) -> Any:
    if isinstance(value, str) and value != value.strip():
        raise ValueError(f"{value!r} is not a number")
    # A time cannot return from Python, and int() makes seconds of it anyway.
    return int(value.timestamp() // 1) if hasattr(value, "timestamp") else value


FUNCTIONS = (
    Function("string.find(string) string", lambda text, p: "".join(_find_all(text, p, 1))),
    Function("string.findAll(string) list", _find_all),
    Function("string.findAll(string,int) list", _find_all),
    Function("string._indexOf(string) int", str.find),
    Function("string._lastIndexOf(string) int", str.rfind),
    Function(
        "jsonpatch.escapeKey(string) string", lambda key: key.replace("~", "~0").replace("/", "~1")
    ),
    Function("_unspaced(any) dyn", _unspaced),
)
