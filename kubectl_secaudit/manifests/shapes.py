"""Checks the types in an object, so that no later layer can trip over a wrong one.

A shape is a Leaf, a list of one shape, or a Record. The shapes themselves are in schema.py.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kubectl_secaudit.apiserver.quantity import parse_quantity
from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.masking import mask_text


@dataclass(frozen=True, slots=True)
class Leaf:
    description: str
    accepts: Callable[[Any], bool]


@dataclass(frozen=True, slots=True)
class Record:
    fields: Mapping[str, "Shape"]
    required: tuple[str, ...] = ()
    # The shape of every other key's value. None takes anything.
    others: "Shape | None" = None


Shape = Leaf | Record | list["Shape"]


class ShapeError(Exception):
    """Names the field and its type, and never its value, which might be a secret."""

    def __init__(self, problem: str, *steps: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.steps = list(steps)

    def __str__(self) -> str:
        path = tuple(field_path.indexed(s) if isinstance(s, int) else s for s in self.steps)
        return f"{mask_text(field_path.render(path))} {self.problem}"


def _is_whole(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def _is_quantity(value: Any) -> bool:
    return type(value) in (str, int, float) and _spells_quantity(value)


@lru_cache(maxsize=1024)
def _spells_quantity(value: str | float) -> bool:
    try:
        parse_quantity(value)
    except ValueError:
        return False
    return True


TEXT = Leaf("text", lambda value: type(value) is str)
FLAG = Leaf("true or false", lambda value: type(value) is bool)
WHOLE = Leaf("a whole number", _is_whole)
WHOLE_OR_TEXT = Leaf("a whole number or text", lambda value: _is_whole(value) or type(value) is str)
QUANTITY = Leaf("a quantity such as 500m or 2Gi", _is_quantity)

_FOUND = {str: "text", bool: "a boolean", dict: "a map", list: "a list", type(None): "empty"}


def record(
    *, texts: str = "", flags: str = "", wholes: str = "", lists: str = "", **nested: Shape
) -> Record:
    """A Record in short. `lists` hold text, and a trailing ! marks a required field."""
    groups: list[tuple[str, Shape]] = [
        (texts, TEXT),
        (flags, FLAG),
        (wholes, WHOLE),
        (lists, [TEXT]),
    ]
    fields = {name.rstrip("!"): shape for names, shape in groups for name in names.split()}
    required = tuple(name[:-1] for name in texts.split() if name.endswith("!"))
    return Record(fields | nested, required)


def requiring(shape: Record, *names: str) -> Record:
    return Record(shape.fields, (*shape.required, *names), shape.others)


def map_of(shape: Shape) -> Record:
    return Record({}, others=shape)


def conform(value: Any, shape: Shape | None) -> None:
    """Raise ShapeError for a wrong type, and drop every null field, as `kubectl apply` does."""
    if type(shape) is Leaf:
        if not shape.accepts(value):
            raise _mismatch(value, shape.description)
    elif type(shape) is Record:
        if type(value) is not dict:
            raise _mismatch(value, "a map")
        _conform_map(value, shape)
    elif type(shape) is list:
        if type(value) is not list:
            raise _mismatch(value, "a list")
        _conform_list(value, shape[0])
    elif type(value) is dict:
        _conform_map(value, _ANY_MAP)
    elif type(value) is list:
        _conform_list(value, None)


_ANY_MAP = Record({})


def _conform_map(value: dict[str, Any], shape: Record) -> None:
    if None in value.values():
        for key in [key for key, child in value.items() if child is None]:
            del value[key]
    for key, child in value.items():
        child_shape = shape.fields.get(key, shape.others)
        if child_shape is TEXT and type(child) is str:
            continue
        try:
            conform(child, child_shape)
        except ShapeError as error:
            error.steps.insert(0, key)
            raise
    for key in shape.required:
        if not value.get(key):
            raise ShapeError("is missing or empty; fill it in", key)


def _conform_list(value: list[Any], shape: Shape | None) -> None:
    for index, item in enumerate(value):
        if item is None and shape is TEXT:
            value[index] = item = ""  # As the server reads it, in `args` for example.
        try:
            conform(item, shape)
        except ShapeError as error:
            error.steps.insert(0, index)
            raise


def _mismatch(value: Any, wanted: str) -> ShapeError:
    if value is None:
        advice = "remove the item or fill it in"
    elif isinstance(value, (dict, list)) or wanted in ("a map", "a list"):
        advice = "check the indentation and the dashes"
    elif wanted == TEXT.description:
        advice = "put it in quotes"
    elif wanted == QUANTITY.description:
        return ShapeError(f"must be {wanted}; check the number and its unit")
    else:
        advice = "write it without quotes" if isinstance(value, str) else "correct it"
    return ShapeError(f"must be {wanted}, but is {_describe(value)}; {advice}")


def _describe(value: Any) -> str:
    if type(value) in _FOUND:
        return _FOUND[type(value)]
    return "a number" if _is_whole(value) else "a fraction or too large a number"
