"""String functions: regular expressions, searches, conversions and `format`."""

import json
import re
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

from kubectl_secaudit.apiserver.cel.errors import CelUnavailable
from kubectl_secaudit.apiserver.cel.library.values import Function

_CONVERTIBLE = {
    "int": r"[+-]?\d+",
    "uint": r"\d+",
    "double": r"(?i)[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?[012]?\d?\d)?|inf|infinity)|nan",
    "timestamp": r"\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)",
}
_CLAUSE = re.compile(r"%(?:\.([0-9]{1,2}))?(.?)", re.DOTALL)


@lru_cache(maxsize=256)
def _compile_re2(pattern: str) -> Any:
    """Compile with RE2, which has the server's syntax and never backtracks."""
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
    for match in _compile_re2(pattern).finditer(text):
        if len(found) == limit:
            break
        # Go skips an empty match right after another match.
        if match.end() != previous_end:
            found.append(match.group())
        previous_end = match.end()
    return found


def _index_from(text: str, part: str, start: int, backwards: bool = False) -> int:
    if start < 0 or (not part and start > len(text)):
        raise ValueError(f"index out of range: {start}")
    if part and start >= len(text):
        return -1
    return text.rfind(part, 0, start + len(part)) if backwards else text.find(part, start)


def _strict(type_name: str, value: Any) -> Any:
    """Check a conversion's argument: cel-expr-python accepts strings that the server rejects."""
    if isinstance(value, str) and not re.fullmatch(_CONVERTIBLE[type_name], value, re.ASCII):
        raise ValueError(f"cannot convert a string to {type_name}")
    # Python cannot pass a timestamp back to CEL, and int() would turn it into seconds anyway.
    if isinstance(value, datetime) and type_name == "int":
        return int(value.timestamp() // 1)
    return value


def _format(template: str, arguments: list[Any]) -> str:
    """Run `'...'.format([...])` as the server does. cel-expr-python's results differ."""
    rest = list(arguments)

    def fill(clause: re.Match[str]) -> str:
        if clause[0] == "%%":
            return "%"
        if not rest:
            raise ValueError("the format has more clauses than arguments")
        return _clause(clause[2], clause[1], rest.pop(0))

    return _CLAUSE.sub(fill, template)


def _clause(verb: str, precision: str | None, value: Any) -> str:
    kind = type(value)
    if verb == "s" and kind is str:
        return str(value)
    if verb == "s" and kind is not float:
        return _literal(value)
    if verb == "s" and (value == 0 or 1e-4 <= abs(value) < 1e6):
        return repr(value).removesuffix(".0")
    if verb in ("d", "b", "o", "x", "X") and kind is int:
        return format(value, verb)
    if verb in ("x", "X") and kind is str:
        return "".join(format(octet, f"02{verb}") for octet in value.encode())
    if verb == "f" and kind is float and abs(value) < 1e15:
        return format(value, f",.{precision or 6}f")
    raise ValueError(f"cannot format {value!r:.40} with %{verb}")


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict) and "@type" not in value:
        pairs = sorted((_literal(key), _literal(item)) for key, item in value.items())
        return f"{{{', '.join(map(':'.join, pairs))}}}"
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, str | int | None):
        return json.dumps(value, ensure_ascii=False)
    raise ValueError(f"cannot format {value!r:.40} with %s")


FUNCTIONS = (
    Function("string.find(string) string", lambda text, p: "".join(_find_all(text, p, 1))),
    Function("string.findAll(string) list", _find_all),
    Function("string.findAll(string,int) list", _find_all),
    Function("string._indexOf(string) int", str.find),
    Function("string._lastIndexOf(string) int", str.rfind),
    Function("string._indexOf(string,int) int", _index_from),
    Function("string._lastIndexOf(string,int) int", partial(_index_from, backwards=True)),
    Function(
        "jsonpatch.escapeKey(string) string", lambda key: key.replace("~", "~0").replace("/", "~1")
    ),
    Function("_strict(string,any) dyn", _strict),
    Function("string._format(list) string", _format),
)
