"""A ValidatingAdmissionPolicy's verdict on an object, reached here and not on a server."""

from dataclasses import dataclass
from enum import Enum

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.expressions import Scope
from kubectl_secaudit.apiserver.cel.review import Review
from kubectl_secaudit.apiserver.cel.shape import check_validating_policy
from kubectl_secaudit.apiserver.matching import Matcher
from kubectl_secaudit.model.objects import Json

_LONGEST_MESSAGE = 5 * 1024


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
