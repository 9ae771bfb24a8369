"""`'...'.format([...])` as the server spells its results, which the library does differently."""

import json
import re
from typing import Any

from kubectl_secaudit.apiserver.cel.library.values import Function

_CLAUSE = re.compile(r"%(?:\.([0-9]{1,2}))?(.?)", re.DOTALL)


def _format(template: str, arguments: list[Any]) -> str:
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


FUNCTIONS = (Function("string._format(list) string", _format),)
