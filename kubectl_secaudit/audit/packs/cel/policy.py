"""One ValidatingAdmissionPolicy of a pack, with the params that the pack holds for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_secaudit.apiserver.cel.validating import Decision, ValidatingPolicy, check_selector
from kubectl_secaudit.apiserver.matching import bound_params
from kubectl_secaudit.audit.config import Policy, nearest
from kubectl_secaudit.audit.packs.cel.requests import ObjectRequests, RequestNeeds, may_match
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, annotations_of, dig, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode

_DESCRIPTION_KEYS = ("kubernetes.io/description", "description")
_TYPE_META = ("apiVersion", "kind", "metadata")
_CONFIG_MAP_PROPERTIES = {"data": {"type": "object", "additionalProperties": {"type": "string"}}}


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
        self._param_objects = _param_objects(document, objects)
        self.declared = Policy(
            document["metadata"]["name"],
            self._description(),
            "mandatory",
            _parameter_schema(document, objects),
        )

    def _description(self) -> str:
        annotations = annotations_of(self._document)
        stated = (
            annotations.get(key) for key in _DESCRIPTION_KEYS if isinstance(annotations, dict)
        )
        messages = (each.get("message") for each in self.spec.get("validations") or ())
        fallback = " ".join(dict.fromkeys(filter(None, messages)))
        return str(next(filter(None, stated), fallback)).strip()

    def params(self, parameters: Json) -> list[Json | None]:
        """Return each value of `params`, with the config's parameters laid over it.

        The list is empty if the policy needs params and has none.
        """
        kind = self.spec.get("paramKind")
        if not parameters:
            return list(self._param_objects) if kind else [None]
        blank = {**(kind or {}), "metadata": {"name": self.declared.name}}
        return [{**obj, **parameters} for obj in self._param_objects or [blank]]

    def check_parameter_names(self, parameters: Json, origin: str) -> None:
        """Reject a mistyped parameter, which would silently leave the pack's value in force."""
        known = dig(self.declared.schema, "properties")
        read = {*re.findall(r"[\w-]+", str(self.spec)), *_TYPE_META}
        for key in parameters if known else ():
            if key not in known and key not in read:
                raise InputError(
                    f'{origin}: the policy "{self.declared.name}" has no parameter "{key}". '
                    f'Did you mean "{nearest(key, known)}"?'
                )

    def evaluate(self, requests: ObjectRequests, params: Sequence[Json | None]) -> PolicyResult:
        try:
            reviews = requests.reviews(self.spec, self._needs)
        except ClusterError as error:
            why = f"it needs the old object. {error}"
            return PolicyResult(matched=True, error=why, reason_code=error.reason_code)
        if not params and may_match(reviews, self.spec):
            kind = self.spec["paramKind"]["kind"]
            why = f"it has no params; add a {kind} to the pack, or set them in its config"
            return PolicyResult(matched=True, error=why, reason_code=ReasonCode.PARAMS_MISSING)
        result = PolicyResult()
        for each in (self._policy.judge(review, value) for review in reviews for value in params):
            result.matched |= each.outcome is not Decision.NOT_MATCHED
            result.failed = dict(zip(each.failed, each.messages, strict=True)) | result.failed
            if each.errors and not result.error:
                hint = requests.namespace_hint if self._needs.namespace else ""
                result.error = f"{each.errors[0].rstrip('.')}. {hint}"
        return result


def _param_objects(policy: Json, objects: Sequence[Json]) -> list[Json]:
    """Return the pack's objects of the policy's paramKind, or those that a binding picks."""
    kind = policy["spec"].get("paramKind")
    of_kind = [
        obj
        for obj in objects
        if kind and (obj.get("apiVersion"), obj.get("kind")) == (kind["apiVersion"], kind["kind"])
    ]
    references = [
        dig(obj, "spec", "paramRef")
        for obj in objects
        if obj.get("kind") == "ValidatingAdmissionPolicyBinding"
        and dig(obj, "spec", "policyName") == policy["metadata"]["name"]
    ]
    bound = [obj for obj in of_kind if any(_refers_to(each, obj) for each in references)]
    return bound or of_kind


def _refers_to(reference: Json | None, obj: Json) -> bool:
    if not isinstance(reference, dict):
        return False
    if not reference.get("name"):
        if reference.get("selector") is not None:
            check_selector(reference["selector"], "A binding's spec.paramRef.selector")
        if not isinstance(labels_of(obj), dict):
            raise InputError(f"The metadata.labels of the pack's {obj['kind']} must be a mapping.")
    return bool(bound_params(reference, [obj]))


def _parameter_schema(policy: Json, objects: Sequence[Json]) -> Json | None:
    """Return the schema of a config's parameters. None is required: the pack may set it."""
    kind = policy["spec"].get("paramKind")
    if not kind:
        return {"type": "object"} if "params" in str(policy["spec"]) else None
    if (kind["apiVersion"], kind["kind"]) == ("v1", "ConfigMap"):
        return {"type": "object", "properties": _CONFIG_MAP_PROPERTIES}
    properties = _crd_properties(kind, objects) or {
        key: {} for obj in _param_objects(policy, objects) for key in obj
    }
    return {
        "type": "object",
        "properties": {key: schema for key, schema in properties.items() if key not in _TYPE_META},
    }


def _crd_properties(kind: Json, objects: Sequence[Json]) -> Json | None:
    group, _, version = kind["apiVersion"].rpartition("/")
    for obj in objects:
        defined = obj.get("kind"), dig(obj, "spec", "group"), dig(obj, "spec", "names", "kind")
        if defined != ("CustomResourceDefinition", group, kind["kind"]):
            continue
        versions = obj["spec"].get("versions")
        for served in versions if isinstance(versions, list) else ():
            properties = dig(served, "schema", "openAPIV3Schema", "properties")
            if dig(served, "name") == version and isinstance(properties, dict):
                return properties
    return None
