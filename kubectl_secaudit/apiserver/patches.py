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

    pointer = dig(operation, "path")
    try:
        if dig(operation, "op") == "replace" and isinstance(pointer, str) and pointer:
            # Unlike the standard's, the server's `replace` also creates a key that is missing.
            parent, _ = jsonpointer.JsonPointer(pointer).to_last(obj)
            if isinstance(parent, dict):
                operation = {**operation, "op": "add"}
        return jsonpatch.apply_patch(obj, [clone(operation)], in_place=True)
    except jsonpatch.JsonPatchTestFailed:
        raise PatchTestFailed(f"its test fails at {pointer}") from None
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
        raise PatchError(f"it does not apply at {pointer}") from None
