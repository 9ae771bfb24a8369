"""Checks the fields of a ValidatingAdmissionPolicy, and evaluates it locally."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.expressions import Scope
from kubectl_secaudit.apiserver.cel.review import Review
from kubectl_secaudit.apiserver.matching import Matcher
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig

_MAX_MESSAGE_BYTES = 5 * 1024
# The shapes below describe a valid policy. A dict lists an object's fields, with `!` on the
# required ones. A list holds the shape of its items. A tuple lists the allowed strings.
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
_PARAM_REF = {
    "name": str,
    "namespace": str,
    "parameterNotFoundAction": ("Allow", "Deny"),
    "selector": _SELECTOR,
}
_TYPE_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "a mapping"}


class Decision(Enum):
    NOT_MATCHED = "not-matched"
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"


@dataclass(frozen=True)
class Evaluation:
    """The result of one policy for one request."""

    outcome: Decision
    # One for each validation that is false.
    messages: tuple[str, ...] = ()
    # What could not be evaluated, whatever the failurePolicy. A FAILED outcome may have some too.
    errors: tuple[str, ...] = ()
    # For each message, the index of its validation.
    failed: tuple[int, ...] = ()


class ValidatingPolicy:
    def __init__(self, document: Json) -> None:
        """Raises InputError if the document has an unknown, missing or mistyped field."""
        _check_policy(document)
        self.spec: Json = document["spec"]
        self.matcher = Matcher.of_policy(self.spec["matchConstraints"])

    def judge(self, review: Review, params: Json | None = None) -> Evaluation:
        try:
            matched = review.matches(self.matcher)
            if not (matched and review.conditions_hold(self.spec, params)):
                return Evaluation(Decision.NOT_MATCHED)
            scope = review.scope(self.spec, params)
        except CelError as error:
            return Evaluation(Decision.ERROR, errors=(str(error),))
        messages, errors = {}, []
        for index, validation in enumerate(self.spec.get("validations") or ()):
            try:
                if not scope.holds(validation["expression"]):
                    messages[index] = _message(validation, scope)
            except CelError as error:
                errors.append(f"validations[{index}]: {error}")
        outcome = Decision.FAILED if messages else Decision.ERROR if errors else Decision.PASSED
        return Evaluation(outcome, tuple(messages.values()), tuple(errors), tuple(messages))


def _message(validation: Json, scope: Scope) -> str:
    """Return the first usable of messageExpression, message and expression, as the server does."""
    try:
        source = validation.get("messageExpression")
        computed = scope.evaluate(source) if source else None
    except CelError:
        computed = None
    text = computed.strip() if isinstance(computed, str) else ""
    if text and "\n" not in text and len(text.encode()) <= _MAX_MESSAGE_BYTES:
        return text
    fixed = (validation.get("message") or "").strip()
    return fixed or f"failed expression: {validation['expression'].strip()}"


def _check_policy(document: Json) -> None:
    """Reject a malformed policy. One with a mistyped field would match nothing, and pass all."""
    spec: Any = document.get("spec")
    error = next(_shape_errors(spec, _SPEC, "spec"), None)
    if not error and not (spec.get("validations") or spec.get("auditAnnotations")):
        error = "spec.validations is missing"
    if error:
        name = dig(document, "metadata", "name")
        raise InputError(f"The ValidatingAdmissionPolicy {name} is not valid: {error}.")


def check_param_ref(reference: Any, where: str) -> None:
    if error := next(_shape_errors(reference, _PARAM_REF, where), None):
        raise InputError(f"{error}.")


def _shape_errors(value: Any, shape: Any, where: str) -> Iterator[str]:
    wanted: Any = shape if isinstance(shape, type) else type(shape)
    if isinstance(shape, tuple):
        if value not in shape:
            yield f"{where} must be one of {', '.join(shape)}"
    elif not isinstance(value, wanted):
        yield f"{where} must be {_TYPE_NAMES[wanted]}"
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            yield from _shape_errors(item, shape[0], f"{where}[{index}]")
    elif isinstance(shape, dict):
        yield from _field_errors(value, shape, where)
    elif shape is dict:
        for key, item in value.items():
            yield from _shape_errors(item, str, f"{where}.{key}")


def _field_errors(value: Json, shape: Json, where: str) -> Iterator[str]:
    known = {key.rstrip("!"): key for key in shape}
    for name in value:
        if name not in known:
            yield f"{where} has no field {name!r}; its fields are {', '.join(known)}"
    for name, key in known.items():
        if value.get(name) not in (None, "", []):
            yield from _shape_errors(value[name], shape[key], f"{where}.{name}")
        elif key.endswith("!"):
            yield f"{where}.{name} is missing"
