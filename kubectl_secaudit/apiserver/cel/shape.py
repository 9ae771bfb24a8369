"""Refuses a malformed policy. One with a misspelt field would match nothing, and so pass all."""

from collections.abc import Iterator
from typing import Any

from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig

# A dict lists an object's fields, with `!` on those required; a list holds its items' shape;
# a tuple lists the allowed strings.
_SELECTOR = {
    "matchLabels": dict,
    "matchExpressions": [
        {"key!": str, "operator!": ("In", "NotIn", "Exists", "DoesNotExist"), "values": [str]}
    ],
}
_RULE = {
    "apiGroups!": [str],
    "apiVersions!": [str],
    "operations!": [("CREATE", "UPDATE", "DELETE", "CONNECT", "*")],
    "resources!": [str],
    "resourceNames": [str],
    "scope": ("Cluster", "Namespaced", "*"),
}
_NAMED_EXPRESSIONS = [{"name!": str, "expression!": str}]
_SPEC = {
    "auditAnnotations": [{"key!": str, "valueExpression!": str}],
    "failurePolicy": ("Fail", "Ignore"),
    "matchConditions": _NAMED_EXPRESSIONS,
    "matchConstraints!": {
        "excludeResourceRules": [_RULE],
        "matchPolicy": ("Exact", "Equivalent"),
        "namespaceSelector": _SELECTOR,
        "objectSelector": _SELECTOR,
        "resourceRules!": [_RULE],
    },
    "paramKind": {"apiVersion!": str, "kind!": str},
    "validations": [{"expression!": str, "message": str, "messageExpression": str, "reason": str}],
    "variables": _NAMED_EXPRESSIONS,
}
_TYPE_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "a mapping"}


def check_validating_policy(document: Json) -> None:
    spec: Any = document.get("spec")
    fault = next(_faults(spec, _SPEC, "spec"), None)
    if not fault and not (spec.get("validations") or spec.get("auditAnnotations")):
        fault = "spec.validations is missing"
    if fault:
        name = dig(document, "metadata", "name")
        raise InputError(f"The ValidatingAdmissionPolicy {name} is not valid: {fault}.")


def check_selector(selector: Any, where: str) -> None:
    if fault := next(_faults(selector, _SELECTOR, where), None):
        raise InputError(f"{fault}.")


def _faults(value: Any, shape: Any, where: str) -> Iterator[str]:
    wanted: Any = shape if isinstance(shape, type) else type(shape)
    if isinstance(shape, tuple):
        if value not in shape:
            yield f"{where} must be one of {', '.join(shape)}"
    elif not isinstance(value, wanted):
        yield f"{where} must be {_TYPE_NAMES[wanted]}"
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            yield from _faults(item, shape[0], f"{where}[{index}]")
    elif isinstance(shape, dict):
        yield from _field_faults(value, shape, where)
    elif shape is dict:
        for key, item in value.items():
            yield from _faults(item, str, f"{where}.{key}")


def _field_faults(value: Json, shape: Json, where: str) -> Iterator[str]:
    known = {key.rstrip("!"): key for key in shape}
    for name in value:
        if name not in known:
            yield f"{where} has no field {name!r}; its fields are {', '.join(known)}"
    for name, key in known.items():
        if value.get(name) not in (None, "", []):
            yield from _faults(value[name], shape[key], f"{where}.{name}")
        elif key.endswith("!"):
            yield f"{where}.{name} is missing"
