"""One ValidatingAdmissionPolicy of a pack, with the params that the pack holds for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from kubectl_secaudit.apiserver.cel.validating import Decision, ValidatingPolicy
from kubectl_secaudit.audit.config import Policy, did_you_mean
from kubectl_secaudit.audit.packs.cel.params import TYPE_META, PackParams, Params
from kubectl_secaudit.audit.packs.cel.requests import ObjectRequests, RequestNeeds, may_match
from kubectl_secaudit.audit.packs.cel.rules import check_rules, singular_mistake
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, annotations_of, dig
from kubectl_secaudit.model.reason_codes import ReasonCode

_DESCRIPTION_KEYS = ("kubernetes.io/description", "description")


@dataclass(slots=True)
class PolicyResult:
    """What one policy says about one object, over all of its params and requests."""

    matched: bool = False
    # The message of each validation that is false, by its index.
    failed: dict[int, str] = field(default_factory=dict)
    # Why some or all of the policy could not be evaluated.
    error: str | None = None
    reason_code: ReasonCode = ReasonCode.POLICY_ERROR


class PackPolicy:
    def __init__(self, document: Json, objects: Sequence[Json]) -> None:
        self._document = document
        self._policy = ValidatingPolicy(document)
        self.spec = self._policy.spec
        self._needs = RequestNeeds.of(self.spec)
        check_rules(document["metadata"]["name"], self.spec["matchConstraints"])
        self.params = PackParams(document, objects)
        self.declared = Policy(
            document["metadata"]["name"],
            self._description(),
            "mandatory",
            self.params.schema(),
        )

    def _description(self) -> str:
        annotations = annotations_of(self._document)
        stated = (
            annotations.get(key) for key in _DESCRIPTION_KEYS if isinstance(annotations, dict)
        )
        messages = (each.get("message") for each in self.spec.get("validations") or ())
        fallback = " ".join(dict.fromkeys(filter(None, messages)))
        return str(next(filter(None, stated), fallback)).strip()

    def check_parameter_names(self, parameters: Json, origin: str) -> None:
        """Reject a mistyped parameter, which would silently leave the pack's value in force."""
        known = dig(self.declared.schema, "properties")
        read = {*re.findall(r"[\w-]+", str(self.spec)), *TYPE_META}
        for key in parameters if known else ():
            if key not in known and key not in read:
                hint = did_you_mean(key, known) or f"It takes {', '.join(sorted(known))}."
                raise InputError(
                    f'{origin}: the policy "{self.declared.name}" has no parameter "{key}". {hint}'
                )

    def evaluate(self, requests: ObjectRequests, params: Params) -> PolicyResult:
        if mistake := singular_mistake(self.spec["matchConstraints"], requests.resource):
            return PolicyResult(matched=True, error=mistake)
        try:
            reviews = requests.reviews(self.spec, self._needs)
        except ClusterError as error:
            why = f"it needs the old object. {error}"
            return PolicyResult(matched=True, error=why, reason_code=error.reason_code)
        result = PolicyResult()
        if params.missing and may_match(reviews, self.spec):
            result = PolicyResult(True, error=params.missing, reason_code=ReasonCode.PARAMS_MISSING)
        for review, value in product(reviews, params.values):
            each = self._policy.judge(review, value)
            result.matched |= each.outcome is not Decision.NOT_MATCHED
            result.failed = dict(zip(each.failed, each.messages, strict=True)) | result.failed
            if each.errors and not result.error:
                hint = requests.namespace_hint if self._needs.namespace else ""
                result.error = f"{each.errors[0].rstrip('.')}. {hint}"
        return result
