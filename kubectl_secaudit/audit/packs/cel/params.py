"""A policy's `params`: the pack's objects of its `paramKind`, and their schema."""

from collections.abc import Sequence

from kubectl_secaudit.apiserver.cel.shape import check_selector
from kubectl_secaudit.apiserver.matching import bound_params
from kubectl_secaudit.model.errors import InputError
from kubectl_secaudit.model.objects import Json, dig, labels_of

TYPE_META = ("apiVersion", "kind", "metadata")
_CONFIG_MAP = {"data": {"type": "object", "additionalProperties": {"type": "string"}}}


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
