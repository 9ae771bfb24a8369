"""Whether a refused pod would have passed, had no webhook or policy changed it."""

import re

from kubectl_secaudit.admission.chain import Mutator
from kubectl_secaudit.admission.podsecurity import failed_checks
from kubectl_secaudit.admission.refusals import Refusal
from kubectl_secaudit.apiserver.cel.review import Review
from kubectl_secaudit.apiserver.cel.validating import Outcome, ValidatingPolicy
from kubectl_secaudit.diff.blame.investigation import Investigation, Tools
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.objects import Json, containers_of, dig, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode

# Validating a template does not cover what its controller then puts here.
_FROM_CONTROLLER = ("metadata.", "spec.hostname", "spec.subdomain")
_QUOTA_DEMAND = re.compile(r"(?:(limits|requests)\.)?([\w-]+) for: ")


def template_passes(tools: Tools, investigation: Investigation, refusal: Refusal) -> bool | None:
    """Puts the untouched pod to whatever refused the real one. None where that cannot be done."""
    submission = investigation.submission
    if refusal.code == ReasonCode.POD_SECURITY:
        level, _, version = refusal.name.partition(":")
        return not failed_checks(submission.expected, level, version)
    if investigation.is_untouched():
        return False
    if refusal.is_missing_object:
        return True
    if refusal.code == ReasonCode.INVALID:
        fields = (cause.get("field", "") for cause in submission.attempt.causes)
        is_about_template = not any(field.startswith(_FROM_CONTROLLER) for field in fields)
        return True if submission.was_stored and is_about_template else None
    if refusal.code == ReasonCode.QUOTA_DENIED:
        return _meets_quota(submission.expected, refusal.reason)
    if refusal.code not in (ReasonCode.WEBHOOK_DENIED, ReasonCode.POLICY_DENIED):
        return None
    verdicts = {_accepts(tools, investigation, each) for each in tools.mutators.named(refusal.name)}
    return verdicts.pop() if len(verdicts) == 1 else None


def _meets_quota(pod: Json, reason: str) -> bool | None:
    """Whether the template's own containers set all that the quota says is missing."""
    demands = _QUOTA_DEMAND.findall(reason)
    return (
        all(
            dig(container, "resources", section or "requests", resource)
            for section, resource in demands
            for _, container in containers_of(pod["spec"])
        )
        if demands
        else None
    )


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
