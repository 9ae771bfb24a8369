"""Resource quantities, read and written as Kubernetes does: `1000m` is `1`, `1.5Gi` is `1536Mi`."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIXES = {exponent: suffix for suffix, exponent in _DECIMAL.items()}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,64}\.?\d{0,64}|\.\d{1,64}))([eE][+-]?\d{1,3}|[KMGTPE]i|[numkMGTPE]?)", re.ASCII
)


def _text(quantity: object) -> str:
    """A number as it is written in JSON, which has no `2.0`."""
    is_whole = isinstance(quantity, float) and quantity.is_integer() and abs(quantity) < 1e16
    return str(quantity).removesuffix(".0") if is_whole else str(quantity).strip()


def _exponent(suffix: str) -> int:
    return _DECIMAL[suffix] if suffix in _DECIMAL else int(suffix[1:])


def _split(quantity: object) -> tuple[Fraction, str]:
    if parts := _value_and_suffix(_text(quantity)):
        return parts
    raise ValueError(f"{quantity!r} is not a quantity, such as 500m or 2Gi")


@lru_cache(maxsize=1024)
def _value_and_suffix(text: str) -> tuple[Fraction, str] | None:
    match = _QUANTITY.fullmatch(text)
    if not match:
        return None
    number, suffix = Fraction(match[1]), match[2]
    if suffix.endswith("i"):
        return number * 1024 ** _BINARY.index(suffix), suffix
    return number * Fraction(10) ** _exponent(suffix), suffix


def parse_quantity(quantity: object) -> Fraction:
    """The exact value. Raises ValueError for anything that is not a quantity."""
    return _split(quantity)[0]


def _is_kept_as_written(text: str, suffix: str) -> bool:
    """The server rewrites nothing that passes its quick test, so `+1` and `1.001` stay."""
    whole, _, fraction = text.removesuffix(suffix).lstrip("+-").partition(".")
    digits = (whole.lstrip("0") or "0") + fraction
    if suffix.endswith("i"):
        room = 14 - 3 * _BINARY.index(suffix)
        return not fraction and len(digits) <= room and int(digits) % 8 != 0
    scale = _exponent(suffix) - len(fraction)
    is_reduced = not digits.startswith("0") and not digits.endswith("000")
    return len(digits) <= 18 and scale >= -9 and scale % 3 == 0 and is_reduced


@lru_cache(maxsize=1024, typed=True)
def canonical_quantity(quantity: str | float, *, precision: int = 9) -> str:
    """The server's form, rounded away from zero to `precision` decimal places."""
    exact, suffix = _split(quantity)
    if (exact * 10**precision).denominator == 1 and _is_kept_as_written(_text(quantity), suffix):
        return _text(quantity)
    sign = "-" if exact < 0 else ""
    digits, exponent = math.ceil(abs(exact) * 10**precision), -precision
    if not digits:
        return "0"
    whole, remainder = divmod(digits, 10**precision)
    if suffix.endswith("i") and not remainder and whole >= 1024:
        power = 0
        while whole % 1024 == 0 and power < len(_BINARY) - 1:
            whole, power = whole // 1024, power + 1
        return f"{sign}{whole}{_BINARY[power]}"
    while digits % 1000 == 0:
        digits, exponent = digits // 1000, exponent + 3
    uses_exponent = suffix not in _DECIMAL and not suffix.endswith("i")
    if exponent and (uses_exponent or exponent not in _SUFFIXES):
        return f"{sign}{digits}e{exponent}"
    return f"{sign}{digits}{_SUFFIXES[exponent]}"
