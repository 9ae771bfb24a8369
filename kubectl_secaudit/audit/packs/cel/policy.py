"""One ValidatingAdmissionPolicy of a pack, with the params that the pack holds for it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_secaudit.apiserver.cel.validating import Decision, ValidatingPolicy, check_selector
from kubectl_secaudit.apiserver.matching import bound_params
from kubectl_secaudit.audit.config import Policy, nearest
from kubectl_secaudit.audit.packs.cel.requests import Needs, Requests, may_match
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, annotations_of, dig, labels_of
from kubectl_secaudit.model.reason_codes import ReasonCode

_DESCRIPTION_KEYS = ("kubernetes.io/description", "description")
TYPE_META = ("apiVersion", "kind", "metadata")
_CONFIG_MAP = {"data": {"type": "object", "additionalProperties": {"type": "string"}}}


@dataclass(slots=True)
class Ruling:
    matched: bool = False
    # The message of each validation that is false, by its index.
    failed: dict[int, str] = field(default_factory=dict)
    # Why the ruling is not whole, and the reason code for that.
    trouble: tuple[str, ReasonCode] | None = None


class PackPolicy:
    def __init__(self, document: Json, objects: Sequence[Json]) -> None:
        self._document = document
        self._policy = ValidatingPolicy(document)
        self.spec = self._policy.spec
        self._needs = Needs.of(self.spec)
        self._param_objects = param_objects(document, objects)
        self.declared = Policy(
            document["metadata"]["name"],
            self._description(),
            "mandatory",
            parameter_schema(document, objects),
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
        return overlaid(self._document, self._param_objects, parameters)

    def refuse_unread(self, parameters: Json, origin: str) -> None:
        """A misspelt parameter would leave the pack's own value in force without a word."""
        known = dig(self.declared.schema, "properties")
        read = {*re.findall(r"[\w-]+", str(self.spec)), *TYPE_META}
        for key in parameters if known else ():
            if key not in known and key not in read:
                raise InputError(
                    f'{origin}: the policy "{self.declared.name}" has no parameter "{key}". '
                    f'Did you mean "{nearest(key, known)}"?'
                )

    def rule(self, requests: Requests, params: Sequence[Json | None]) -> Ruling:
        try:
            reviews = requests.reviews(self.spec, self._needs)
        except ClusterError as error:
            return Ruling(True, trouble=(f"it needs the old object. {error}", error.reason_code))
        if not params and may_match(reviews, self.spec):
            advice = (
                f"add a {self.spec['paramKind']['kind']} to the pack, or set them in its config"
            )
            return Ruling(True, trouble=(f"it has no params; {advice}", ReasonCode.PARAMS_MISSING))
        ruling = Ruling()
        for verdict in (self._policy.judge(review, each) for review in reviews for each in params):
            ruling.matched |= verdict.outcome is not Decision.NOT_MATCHED
            ruling.failed = dict(zip(verdict.failed, verdict.messages, strict=True)) | ruling.failed
            if verdict.errors and not ruling.trouble:
                hint = requests.namespace_hint if self._needs.namespace else ""
                ruling.trouble = f"{verdict.errors[0].rstrip('.')}. {hint}", ReasonCode.POLICY_ERROR
        return ruling


def param_objects(policy: Json, objects: Sequence[Json]) -> list[Json]:
    """Those of its paramKind; if the pack binds the policy to some of them, only those."""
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
    bound = [obj for obj in of_kind if any(_refers(each, obj) for each in references)]
    return bound or of_kind


def _refers(reference: Json | None, obj: Json) -> bool:
    if not isinstance(reference, dict):
        return False
    if not reference.get("name"):
        if reference.get("selector") is not None:
            check_selector(reference["selector"], "A binding's spec.paramRef.selector")
        if not isinstance(labels_of(obj), dict):
            raise InputError(f"The metadata.labels of the pack's {obj['kind']} must be a mapping.")
    return bool(bound_params(reference, [obj]))


def overlaid(policy: Json, objects: Sequence[Json], parameters: Json) -> list[Json | None]:
    """Each value that `params` takes in turn. Empty if the policy needs one and has none."""
    kind = policy["spec"].get("paramKind")
    if not parameters:
        return list(objects) if kind else [None]
    blank = {**(kind or {}), "metadata": {"name": policy["metadata"]["name"]}}
    return [{**obj, **parameters} for obj in objects or [blank]]


def parameter_schema(policy: Json, objects: Sequence[Json]) -> Json | None:
    """What a config entry may lay over `params`. Nothing is required: the object may have it."""
    kind = policy["spec"].get("paramKind")
    if not kind:
        return {"type": "object"} if "params" in str(policy["spec"]) else None
    if (kind["apiVersion"], kind["kind"]) == ("v1", "ConfigMap"):
        return {"type": "object", "properties": _CONFIG_MAP}
    properties = _crd_properties(kind, objects) or {
        key: {} for obj in param_objects(policy, objects) for key in obj
    }
    return {
        "type": "object",
        "properties": {key: schema for key, schema in properties.items() if key not in TYPE_META},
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
