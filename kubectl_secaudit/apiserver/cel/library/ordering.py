"""The comparisons that quantities and semantic versions share."""

from typing import Any

from kubectl_secaudit.apiserver.cel.library import quantities, versions
from kubectl_secaudit.apiserver.cel.library.values import Function
from kubectl_secaudit.model.objects import Json


def _compare(left: Json, right: Json) -> int:
    key: Any = versions.precedence if left.get("@type") == "semver" else quantities.value_of
    one, other = key(left), key(right)
    return int(one > other) - int(one < other)


FUNCTIONS = (
    Function("map.compareTo(map) int", _compare),
    Function("map.isLessThan(map) bool", lambda left, right: _compare(left, right) < 0),
    Function("map.isGreaterThan(map) bool", lambda left, right: _compare(left, right) > 0),
)
