"""Kubernetes' list methods, and the last step of the comprehensions that make maps."""

import operator
from functools import reduce
from itertools import pairwise
from typing import Any

from kubectl_secaudit.apiserver.cel.library.values import INT64, Function


def _equal(one: Any, other: Any) -> bool:
    """CEL's `==`, in which true is not 1."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _positions(values: list[Any], wanted: Any) -> list[int]:
    return [index for index, value in enumerate(values) if _equal(value, wanted)] or [-1]


def _ordered(values: list[Any]) -> list[Any]:
    kinds = {float if type(value) is int else type(value) for value in values}
    if len(kinds) > 1 or kinds & {list, dict, type(None)}:
        raise ValueError("the list's items cannot be compared")
    return values


def _sum(values: list[Any]) -> Any:
    if {type(value) for value in values} not in (set(), {int}, {float}):
        raise ValueError("only a list of integers or a list of doubles can be summed")
    # Not sum(), which from Python 3.12 rounds doubles differently from Go.
    total = reduce(operator.add, values, 0)
    if isinstance(total, int) and total not in INT64:
        raise ValueError("integer overflow")
    return total


def _is_sorted(values: list[Any]) -> bool:
    return all(one <= other for one, other in pairwise(_ordered(values)))


def _to_map(pairs: list[Any]) -> dict[Any, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError("two entries have the same key")
    return result


FUNCTIONS = (
    Function("list.sum() dyn", _sum),
    Function("list.min() dyn", lambda values: min(_ordered(values))),
    Function("list.max() dyn", lambda values: max(_ordered(values))),
    Function("list.isSorted() bool", _is_sorted),
    Function("list._indexOf(any) int", lambda values, item: _positions(values, item)[0]),
    Function("list._lastIndexOf(any) int", lambda values, item: _positions(values, item)[-1]),
    Function("_toMap(list) map", _to_map),
    Function("_joinMaps(list) map", lambda maps: _to_map([p for m in maps for p in m.items()])),
)
