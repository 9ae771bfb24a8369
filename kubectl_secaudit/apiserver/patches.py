"""JSON patches, applied as the API server applies them."""

from copy import copy
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from kubectl_secaudit.model.objects import clone, dig

if TYPE_CHECKING:
    from jsonpointer import JsonPointer


class PatchError(Exception):
    """An operation does not fit the object. Its text never quotes the object."""


class PatchTestFailed(PatchError):
    """A `test` operation found another value."""


def apply_operation(obj: Any, operation: Any) -> Any:
    """The result of one operation. `obj` is left as it is.

    The result may share parts with `obj` and with the operation, since copying a meshed pod
    for each patch would take longer than calling the webhook.
    """
    import jsonpatch
    import jsonpointer

    op, pointer = dig(operation, "op"), dig(operation, "path")
    try:
        if op not in ("add", "replace", "remove") or not (isinstance(pointer, str) and pointer):
            return jsonpatch.apply_patch(clone(obj), [operation], in_place=True)
        result, parent, key = _copied_along(obj, _parsed(pointer))
        has_value = op != "remove" and "value" in operation
        # Unlike the standard's, the server's `replace` also creates a key that is missing.
        if has_value and isinstance(parent, dict):
            parent[key] = operation["value"]
        elif has_value and op == "add" and _is_place_in(parent, key):
            parent.insert(len(parent) if key == "-" else key, operation["value"])
        else:
            jsonpatch.apply_patch(result, [operation], in_place=True)
        return result
    except jsonpatch.JsonPatchTestFailed:
        raise PatchTestFailed(f"its test fails at {pointer}") from None
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
        raise PatchError(f"it does not apply at {pointer}") from None


@lru_cache(maxsize=1024)
def _parsed(pointer: str) -> "JsonPointer":
    from jsonpointer import JsonPointer

    return JsonPointer(pointer)


def _copied_along(obj: Any, pointer: "JsonPointer") -> tuple[Any, Any, Any]:
    """A copy of only the maps and lists that lead to a place; the last of them; and its key."""
    result = parent = copy(obj)
    for part in pointer.parts[:-1]:
        child = copy(pointer.walk(parent, part))
        parent[pointer.get_part(parent, part)] = child
        parent = child
    return result, parent, pointer.get_part(parent, pointer.parts[-1])


def _is_place_in(items: Any, key: Any) -> bool:
    return isinstance(items, list) and (key == "-" or key <= len(items))
