"""JSON patches, applied as the API server applies them."""

from typing import Any

from kubectl_secaudit.model.objects import clone, dig


class PatchError(Exception):
    """An operation does not fit the object. Its text never quotes the object."""


class PatchTestFailed(PatchError):
    """A `test` operation found another value."""


def apply_operation(obj: Any, operation: Any) -> Any:
    """Apply one operation, changing `obj` where that is possible, and return the result."""
    import jsonpatch
    import jsonpointer

    op, pointer = dig(operation, "op"), dig(operation, "path")
    try:
        if op in ("add", "replace") and isinstance(pointer, str) and "value" in operation:
            parent, key = jsonpointer.JsonPointer(pointer).to_last(obj)
            # Unlike the standard's, the server's `replace` also creates a key that is missing.
            if isinstance(parent, dict) and pointer:
                parent[key] = clone(operation["value"])
                return obj
            # The library takes ten times as long to copy a sidecar.
            if isinstance(parent, list) and (op, key) == ("add", "-"):
                parent.append(clone(operation["value"]))
                return obj
        return jsonpatch.apply_patch(obj, [clone(operation)], in_place=True)
    except jsonpatch.JsonPatchTestFailed:
        raise PatchTestFailed(f"its test fails at {pointer}") from None
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
        raise PatchError(f"it does not apply at {pointer}") from None
