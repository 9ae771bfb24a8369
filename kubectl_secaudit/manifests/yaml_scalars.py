"""What a YAML scalar means to kubectl, whose dialect is neither YAML 1.1 nor 1.2.

`y` and `on` are true, `0644` and `0o644` are octal, `1e3` is a number, and dates, `1:30` and `=`
stay text. Each function raises ValueError for what kubectl refuses.
"""

import base64
import binascii
import math
import re
import struct
from decimal import Decimal
from functools import lru_cache

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "on", "true")),
        (False, ("n", "no", "off", "false")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_TAG_PREFIX = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"bool": (bool,), "int": (int,), "float": (int, float), "null": (type(None),)}
_INT64 = range(-(2**63), 2**63)


def json_number(number: float) -> int | float:
    """JSON has one kind of number, so `2.0` reaches the server as `2`."""
    return int(number) if number.is_integer() and int(number) in _INT64 else number


def _resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("JSON has no infinite or undefined numbers; put the value in quotes")
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match[1] else 0)
        if _INT64.start <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and not text.startswith("._") and math.isfinite(float(digits)):
        return float(digits)
    return text


@lru_cache(maxsize=4096)
def plain_value(text: str) -> Scalar:
    """The value of a scalar without quotes or a tag."""
    value = _resolve(text)
    return json_number(value) if isinstance(value, float) else value


@lru_cache(maxsize=4096)
def plain_key(text: str) -> str:
    """A key without quotes or a tag, as the text that JSON needs: `on` becomes `true`."""
    return key_text(_resolve(text))


def tagged_value(tag: str, text: str) -> Scalar:
    name = tag.removeprefix(_TAG_PREFIX) if tag.startswith(_TAG_PREFIX) else ""
    if name == "binary":
        try:
            data = base64.b64decode(text.replace("\n", ""), validate=True)
        except (binascii.Error, ValueError):
            raise ValueError("a !!binary value is not base64; encode it again") from None
        return data.decode(errors="replace")
    if name not in _TAGGED_TYPES:
        return text
    value = plain_value(text)
    if type(value) not in _TAGGED_TYPES[name]:
        raise ValueError(f"the value does not fit its tag !!{name}; remove the tag")
    return value


def key_text(key: object) -> str:
    if isinstance(key, bool):
        return str(key).lower()
    if isinstance(key, float):
        return _float_key(key)
    if isinstance(key, (str, int)):
        return str(key)
    raise ValueError("a key is empty, a map or a list; keys must be text")


def _float_key(key: float) -> str:
    """The shortest spelling that gives the same 32-bit float, in Go's %g format."""
    try:
        single = struct.pack("<f", key)
    except OverflowError:
        return ".inf" if key > 0 else "-.inf"
    exact = struct.unpack("<f", single)[0]
    spellings = (f"{exact:.{digits}e}" for digits in range(9))
    shortest = next(text for text in spellings if _is_single(float(text), single))
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


def _is_single(number: float, single: bytes) -> bool:
    try:
        return struct.pack("<f", number) == single
    except OverflowError:
        return False
