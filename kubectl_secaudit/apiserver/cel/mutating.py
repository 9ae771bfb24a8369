"""Applies a MutatingAdmissionPolicy to a pod locally, to find which changes it makes."""

import json
from collections.abc import Hashable
from typing import Any

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.review import Review
from kubectl_secaudit.apiserver.patches import PatchError, PatchTestFailed, apply_operation
from kubectl_secaudit.model.field_path import MERGE_KEYS
from kubectl_secaudit.model.objects import Json, clone, dig

# The server rejects a configuration that sets one of these, or a list with no merge key.
_ATOMIC = frozenset(
    {
        "configMapKeyRef",
        "fieldRef",
        "fileKeyRef",
        "imagePullSecrets",
        "labelSelector",
        "nodePublishSecretRef",
        "nodeSelector",
        "ownerReferences",
        "requiredDuringSchedulingIgnoredDuringExecution",
        "resourceFieldRef",
        "secretKeyRef",
        "secretRef",
        "selector",
    }
)
_SECOND_KEYS = {
    "ports": ("protocol", "TCP"),
    "topologySpreadConstraints": ("whenUnsatisfiable", None),
}


def mutate(
    policy: Json, obj: Json, *, request: Json, params: Json | None, namespace_object: Json | None
) -> Json:
    """Return a copy of the object as the policy leaves it, before the server adds defaults again.

    The caller must match matchConstraints and the binding. Raises CelError if the policy fails,
    whatever its failurePolicy, or if its result is not certain.
    """
    spec = policy.get("spec") or {}
    if not Review(obj, request, namespace_object).conditions_hold(spec, params):
        return clone(obj)
    for index, mutation in enumerate(spec.get("mutations") or ()):
        # Each mutation, and the variables that it reads, sees the work of those before it.
        scope = Review(obj, request, namespace_object).scope(spec, params)
        try:
            if source := dig(mutation, "applyConfiguration", "expression"):
                obj = _merge(obj, _as_json(scope.evaluate(source), dict), "the object")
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


def _merge(live: Any, patch: Any, field: str = "") -> Any:
    """Merge an apply configuration as the server does. The result may share parts with both."""
    if patch is None:
        raise CelError(f"the apply configuration sets {field} to null")
    if not isinstance(patch, dict | list):
        return patch
    is_keyless = isinstance(patch, list) and field not in MERGE_KEYS and field != "finalizers"
    if is_keyless or field in _ATOMIC:
        raise CelError(f"the server lets no apply configuration set {field}, which is atomic")
    wanted: Any = type(patch)
    if live is not None and not isinstance(live, wanted):
        raise CelError(f"the apply configuration gives {field} the wrong type")
    if isinstance(patch, list):
        return _merge_lists(live or [], patch, field)
    live = live or {}
    return {**live, **{key: _merge(live.get(key), value, key) for key, value in patch.items()}}


def _merge_lists(live: list[Any], patch: list[Any], field: str) -> list[Any]:
    """Keep the patch's items in the patch's order, with each new one as late as possible."""
    live_keys = [_key(item, field) for item in live]
    patch_keys = [_key(item, field) for item in patch]
    if any(patch_keys.count(key) > 1 or live_keys.count(key) > 1 for key in patch_keys):
        raise CelError(f"the apply configuration merges into {field}, where a key is repeated")
    existing = dict(zip(live_keys, live, strict=True))
    merged, position = [], 0

    def keep_live_items_before(anchor: Hashable) -> None:
        nonlocal position
        while position < len(live) and live_keys[position] != anchor:
            if live_keys[position] not in patch_keys:
                merged.append(live[position])
            position += 1

    for index, (key, item) in enumerate(zip(patch_keys, patch, strict=True)):
        keep_live_items_before(next((k for k in patch_keys[index:] if k in existing), None))
        merged.append(_merge(existing.get(key), item, f"an item of {field}"))
    keep_live_items_before(None)
    return merged


def _key(item: Any, field: str) -> Hashable:
    if field not in MERGE_KEYS:
        return repr(item)
    if not isinstance(item, dict) or item.get(MERGE_KEYS[field]) is None:
        raise CelError(f"an item of {field} has no {MERGE_KEYS[field]}")
    second = item.get(*_SECOND_KEYS[field]) if field in _SECOND_KEYS else None
    return repr((item[MERGE_KEYS[field]], second))
