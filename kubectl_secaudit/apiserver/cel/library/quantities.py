"""`quantity()` and its methods, exact to a billionth as on the server."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from kubectl_secaudit.apiserver.cel.library.values import INT64, Function, accepts, expect, tagged
from kubectl_secaudit.apiserver.quantity import parse_quantity
from kubectl_secaudit.model.objects import Json

_PARTS = re.compile(r"([+-]?)0*([0-9]*)(?:\.([0-9]*))?([a-zA-Z]*(?:[+-]?[0-9]+)?)")
_NANO, _MAX_SCALE = -9, 18
_BINARY_DIGITS = {"Ki": 11, "Mi": 8, "Gi": 5, "Ti": 2}


def value_of(quantity: Json) -> Fraction:
    return Fraction(int(expect("quantity", quantity)["nanos"]), 10**-_NANO)


def _quantity(value: Fraction, scale: int) -> Json:
    """The server holds digits * 10**scale, and some methods show it: 1000m is no integer.

    `==` must not see the scale, so it is the number of doubles among ones, as 1 == 1.0 in CEL.
    """
    doubles = min(scale, _MAX_SCALE) - _NANO
    marks = [1.0] * doubles + [1] * (_MAX_SCALE - _NANO - doubles)
    return tagged("quantity", nanos=str(int(value * 10**-_NANO)), scale=marks)


def _scale_of(quantity: Json) -> int:
    return _NANO + sum(isinstance(mark, float) for mark in quantity["scale"])


@lru_cache(maxsize=1024)
def _parse(text: str) -> Json:
    match = _PARTS.fullmatch(text) if 0 < len(text) < 200 else None
    if not match:
        raise ValueError(f"{text!r} is not a quantity, such as 500m or 2Gi")
    sign, whole, decimals, suffix = match[1], match[2] or "0", match[3] or "", match[4]
    size = parse_quantity(f"{whole}.{decimals}{suffix}")
    size = Fraction(math.ceil(size * 10**-_NANO), 10**-_NANO)
    if suffix.endswith("i"):
        size = min(size, Fraction(INT64[-1]))
        scale = 0 if not decimals and len(whole) <= _BINARY_DIGITS.get(suffix, 0) else _NANO
    elif len(whole + decimals) <= _MAX_SCALE:
        unit = parse_quantity(f"1{suffix}")
        scale = max(len(str(unit.numerator)) - len(str(unit.denominator)) - len(decimals), _NANO)
    else:
        scale = _NANO
    return _quantity(-size if sign == "-" else size, scale)


def _as_integer(quantity: Json) -> int:
    value = int(value_of(quantity))
    if _scale_of(quantity) < 0 or value not in INT64:
        raise ValueError("the quantity is not an integer")
    return value


def _as_float(quantity: Json) -> float:
    value, scale = value_of(quantity), _scale_of(quantity)
    return float(value / Fraction(10) ** scale) * float(f"1e{scale}")


def _add(left: Json, right: Json | int, sign: int = 1) -> Json:
    other = _quantity(Fraction(right), 0) if isinstance(right, int) else right
    scales = [_scale_of(term) for term in (left, other) if value_of(term)]
    total = value_of(left) + sign * value_of(other)
    return _quantity(total, min(scales, default=_scale_of(left)))


def _subtract(left: Json, right: Json | int) -> Json:
    return _add(left, right, sign=-1)


def _sign(quantity: Json) -> int:
    value = value_of(quantity)
    return (value > 0) - (value < 0)


FUNCTIONS = (
    Function("quantity(string) map", _parse),
    Function("isQuantity(string) bool", accepts(_parse)),
    Function("map.asInteger() int", _as_integer),
    Function("map.isInteger() bool", lambda q: accepts(_as_integer)(expect("quantity", q))),
    Function("map.asApproximateFloat() double", _as_float),
    Function("map.sign() int", _sign),
    Function("sign(map) int", _sign),
    Function("map.add(map) map", _add),
    Function("map.add(int) map", _add),
    Function("map.sub(map) map", _subtract),
    Function("map.sub(int) map", _subtract),
)
