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

_LONGEST_MESSAGE = 5 * 1024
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


class Decision(Enum):
    NOT_MATCHED = "not-matched"
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"


@dataclass(frozen=True)
class Verdict:
    outcome: Decision
    messages: tuple[str, ...] = ()
    """One for each validation that is false."""
    errors: tuple[str, ...] = ()
    """What could not be evaluated, whatever the failurePolicy. A failed verdict may have some."""
    failed: tuple[int, ...] = ()
    """For each message, the index of its validation."""


class ValidatingPolicy:
    def __init__(self, document: Json) -> None:
        """Raises InputError for a document that the server would refuse for its shape."""
        check_validating_policy(document)
        self.spec: Json = document["spec"]
        self.matcher = Matcher.of_policy(self.spec["matchConstraints"])

    def judge(self, review: Review, params: Json | None = None) -> Verdict:
        try:
            matched = review.matches(self.matcher)
            if not (matched and review.conditions_hold(self.spec, params)):
                return Verdict(Decision.NOT_MATCHED)
            scope = review.scope(self.spec, params)
        except CelError as error:
            return Verdict(Decision.ERROR, errors=(str(error),))
        messages, errors = {}, []
        for index, validation in enumerate(self.spec.get("validations") or ()):
            try:
                if not scope.holds(validation["expression"]):
                    messages[index] = _message(validation, scope)
            except CelError as error:
                errors.append(f"validations[{index}]: {error}")
        outcome = Decision.FAILED if messages else Decision.ERROR if errors else Decision.PASSED
        return Verdict(outcome, tuple(messages.values()), tuple(errors), tuple(messages))


def _message(validation: Json, scope: Scope) -> str:
    """The first usable of messageExpression, message and the expression, as the server picks."""
    try:
        source = validation.get("messageExpression")
        computed = scope.evaluate(source) if source else None
    except CelError:
        computed = None
    text = computed.strip() if isinstance(computed, str) else ""
    if text and "\n" not in text and len(text.encode()) <= _LONGEST_MESSAGE:
        return text
    fixed = (validation.get("message") or "").strip()
    return fixed or f"failed expression: {validation['expression'].strip()}"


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
