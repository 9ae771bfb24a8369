"""`quantity()` and `semver()`, the two ordered types, which share their comparison methods."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

from kubectl_secaudit.apiserver.cel.library.values import INT64, Function, accepts, expect, tagged
from kubectl_secaudit.apiserver.quantity import parse_quantity
from kubectl_secaudit.model.objects import Json

_PARTS = re.compile(r"([+-]?)0*([0-9]*)(?:\.([0-9]*))?([a-zA-Z]*(?:[+-]?[0-9]+)?)")
_NANO, _MAX_SCALE = -9, 18
_BINARY_DIGITS = {"Ki": 11, "Mi": 8, "Gi": 5, "Ti": 2}
_NUMBER = re.compile(r"0|[1-9][0-9]{0,19}")
_WORD = re.compile(r"[0-9A-Za-z-]+")


def _value_of(quantity: Json) -> Fraction:
    return Fraction(int(expect("quantity", quantity)["nanos"]), 10**-_NANO)


def _quantity(value: Fraction, scale: int) -> Json:
    """Make a quantity, exact to a billionth as on the server.

    The server holds digits * 10**scale, and some methods depend on the scale: 1000m is not an
    integer. But `==` must ignore it. So it is stored as the number of doubles in a list of ones,
    since 1 == 1.0 in CEL.
    """
    doubles = min(scale, _MAX_SCALE) - _NANO
    marks = [1.0] * doubles + [1] * (_MAX_SCALE - _NANO - doubles)
    return tagged("quantity", nanos=str(int(value * 10**-_NANO)), scale=marks)


def _scale_of(quantity: Json) -> int:
    return _NANO + sum(isinstance(mark, float) for mark in quantity["scale"])


@lru_cache(maxsize=1024)
def _parse_quantity(text: str) -> Json:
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
    value = int(_value_of(quantity))
    if _scale_of(quantity) < 0 or value not in INT64:
        raise ValueError("the quantity is not an integer")
    return value


def _as_float(quantity: Json) -> float:
    value, scale = _value_of(quantity), _scale_of(quantity)
    return float(value / Fraction(10) ** scale) * float(f"1e{scale}")


def _add(left: Json, right: Json | int, sign: int = 1) -> Json:
    other = _quantity(Fraction(right), 0) if isinstance(right, int) else right
    scales = [_scale_of(term) for term in (left, other) if _value_of(term)]
    total = _value_of(left) + sign * _value_of(other)
    return _quantity(total, min(scales, default=_scale_of(left)))


def _subtract(left: Json, right: Json | int) -> Json:
    return _add(left, right, sign=-1)


def _sign(quantity: Json) -> int:
    value = _value_of(quantity)
    return (value > 0) - (value < 0)


def _precedence(version: Json) -> tuple[Any, ...]:
    """Return a key that sorts as semver.org does: a release after its pre-releases."""
    words = expect("semver", version)["prerelease"]
    ranked = [(0, int(word)) if word.isdigit() else (1, word) for word in words]
    return version["numbers"], not words, ranked


def _parse_semver(text: str, normalize: bool = False) -> Json:
    rest, plus, build = (_normalized_semver(text) if normalize else text).partition("+")
    release, minus, prerelease = rest.partition("-")
    numbers, words = release.split("."), prerelease.split(".") if minus else []
    numeric = numbers + [word for word in words if word.isdigit()]
    if not (
        len(numbers) == 3
        and all(_NUMBER.fullmatch(number) and int(number) < 2**64 for number in numeric)
        and all(_WORD.fullmatch(word) for word in words + (build.split(".") if plus else []))
    ):
        raise ValueError(f"{text!r} is not a semantic version")
    return tagged("semver", numbers=[int(number) for number in numbers], prerelease=words)


def _one_zero_at_most(part: str) -> str:
    trimmed = part.lstrip("0")
    if len(part) < 2:
        return part
    return trimmed if trimmed[:1].isdigit() else f"0{trimmed}"


def _normalized_semver(text: str) -> str:
    """Remove a leading v and leading zeros, and fill in the missing numbers."""
    parts = [_one_zero_at_most(part) for part in text.removeprefix("v").split(".", 2)]
    if len(parts) < 3 and re.search("[+-]", parts[-1]):
        raise ValueError(f"{text!r} is too short to have a pre-release or a build")
    return ".".join([*parts, "0", "0"][:3])


def _compare(left: Json, right: Json) -> int:
    key: Any = _precedence if left.get("@type") == "semver" else _value_of
    one, other = key(left), key(right)
    return int(one > other) - int(one < other)


FUNCTIONS = (
    Function("quantity(string) map", _parse_quantity),
    Function("isQuantity(string) bool", accepts(_parse_quantity)),
    Function("map.asInteger() int", _as_integer),
    Function("map.isInteger() bool", lambda q: accepts(_as_integer)(expect("quantity", q))),
    Function("map.asApproximateFloat() double", _as_float),
    Function("map.sign() int", _sign),
    Function("sign(map) int", _sign),
    Function("map.add(map) map", _add),
    Function("map.add(int) map", _add),
    Function("map.sub(map) map", _subtract),
    Function("map.sub(int) map", _subtract),
    Function("semver(string) map", _parse_semver),
    Function("semver(string,bool) map", _parse_semver),
    Function("isSemver(string) bool", accepts(_parse_semver)),
    Function("isSemver(string,bool) bool", accepts(_parse_semver)),
    Function("map.major() int", lambda version: expect("semver", version)["numbers"][0]),
    Function("map.minor() int", lambda version: expect("semver", version)["numbers"][1]),
    Function("map.patch() int", lambda version: expect("semver", version)["numbers"][2]),
    Function("map.compareTo(map) int", _compare),
    Function("map.isLessThan(map) bool", lambda left, right: _compare(left, right) < 0),
    Function("map.isGreaterThan(map) bool", lambda left, right: _compare(left, right) > 0),
)
