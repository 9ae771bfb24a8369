"""What a MutatingAdmissionPolicy does to a pod, worked out here so that a change can be traced."""

import json
from typing import Any

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.merge import merge
from kubectl_secaudit.apiserver.cel.review import Review
from kubectl_secaudit.apiserver.patches import PatchError, PatchTestFailed, apply_operation
from kubectl_secaudit.model.objects import Json, clone, dig


def mutate(
    policy: Json, obj: Json, *, request: Json, params: Json | None, namespace_object: Json | None
) -> Json:
    """A new object, as the policy leaves it before the server fills in defaults again.

    The caller matches matchConstraints and the binding. Raises CelError where the policy fails,
    whatever its failurePolicy, or where its result is not certain.
    """
    spec = policy.get("spec") or {}
    if not Review(obj, request, namespace_object).conditions_hold(spec, params):
        return clone(obj)
    for index, mutation in enumerate(spec.get("mutations") or ()):
        # Each mutation, and the variables that it reads, sees the work of those before it.
        scope = Review(obj, request, namespace_object).scope(spec, params)
        try:
            if source := dig(mutation, "applyConfiguration", "expression"):
                obj = merge(obj, _as_json(scope.evaluate(source), dict), "the object")
            elif source := dig(mutation, "jsonPatch", "expression"):
                obj = _patched(obj, _as_json(scope.evaluate(source), list))
            else:
                raise CelError(f"the patchType {mutation.get('patchType')} is not known")
        except CelError as error:
            raise CelError(f"mutations[{index}]: {error}") from None
    return clone(obj)


def _as_json(value: Any, wanted: type) -> Any:
    if not isinstance(value, wanted):
        raise CelError(f"gives {value!r:.40} instead of a patch")
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        raise CelError("gives a patch with a value that JSON cannot hold") from None


def _patched(obj: Json, operations: list[Any]) -> Json:
    result = clone(obj)
    try:
        for operation in operations:
            result = apply_operation(result, operation)
    except PatchTestFailed:
        return obj
    except PatchError as error:
        raise CelError(f"the patch cannot be used: {error}") from None
    if not isinstance(result, dict):
        raise CelError("the patch replaces the object with something else")
    return result
