"""Whether a refused pod would have passed, had no webhook or policy changed it."""

from kubectl_secaudit.admission.blame.investigation import Investigation, Tools
from kubectl_secaudit.admission.mutators import Mutator
from kubectl_secaudit.admission.podsecurity import failed_checks
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.cel.review import Review
from kubectl_secaudit.cel.validating import Outcome, ValidatingPolicy
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.objects import labels_of


def template_passes(tools: Tools, investigation: Investigation, refusal: Refusal) -> bool | None:
    """Puts the untouched pod to whatever refused the real one. None where that cannot be done."""
    submission = investigation.submission
    if refusal.code == "pod-security":
        level, _, version = refusal.name.partition(":")
        return not failed_checks(submission.expected, level, version)
    if investigation.is_untouched():
        return False
    if refusal.is_missing_object or (refusal.code == "invalid" and submission.was_stored):
        return True
    if refusal.code not in ("webhook-denied", "policy-denied"):
        return None
    verdicts = {_accepts(tools, investigation, each) for each in tools.mutators.named(refusal.name)}
    return verdicts.pop() if len(verdicts) == 1 else None


def _accepts(tools: Tools, investigation: Investigation, refuser: Mutator) -> bool | None:
    caller, obj = investigation.caller, investigation.submission.first_seen
    try:
        if not refuser.selects_object(labels_of(obj)):
            return True
        if refuser.type == "webhook":
            return not caller.conditions_hold(refuser, obj) or caller.ask(refuser, obj).allowed
        policy = ValidatingPolicy({"metadata": {"name": refuser.name}, "spec": refuser.spec})
        namespace = tools.facts.get("Namespace", investigation.submission.attempt.namespace)
        review = Review(obj, caller.request(obj), namespace)
        outcomes = {policy.judge(review, params).outcome for params in caller.parameters(refuser)}
    except SecauditError:
        return None
    if Outcome.FAILED in outcomes:
        return False
    return None if Outcome.ERROR in outcomes or not outcomes else True
