"""The model of defaults, judged on every field that the server's own schema has.

A webhook is shown the object after defaulting and before validation, so it need not be valid.
"""

import pytest

from kubectl_secaudit.apiserver.defaults import set_template_defaults, vanishes
from kubectl_secaudit.diff.compare import compare
from kubectl_secaudit.model import field_path
from kubectl_secaudit.model.objects import clone
from tests.sandbox.cluster import manifest
from tests.sandbox.webhooks import creating

ZEROS = {"string": "", "integer": 0, "boolean": False}
REQUIRED = {"string": "a", "integer": 1}
# The server fills these in, or has no zero for them.
LEFT_OUT = ("ephemeralContainers", "managedFields", "creationTimestamp", "deletionTimestamp")


def skeleton(schemas, schema, *, with_zeros):
    """Every object and list of a type, with each plain field at its zero value or left out."""
    if reference := schema.get("$ref") or schema.get("allOf", [{}])[0].get("$ref"):
        name = reference.rpartition("/")[2]
        if name.endswith("IntOrString"):
            return 80
        if name.endswith("ImageVolumeSource"):
            return None  # It gets its default only where its gate is on.
        if name.endswith("ObjectMeta"):
            return {"labels": {"a": ""}} if with_zeros else None
        return skeleton(schemas, schemas[name], with_zeros=with_zeros)
    if "properties" in schema:
        fields = {
            key: skeleton(schemas, child, with_zeros=with_zeros)
            for key, child in schema["properties"].items()
            if key not in LEFT_OUT
        }
        for key in schema.get("required", ()):
            fields[key] = fields[key] or REQUIRED.get(
                schema["properties"][key].get("type"), fields[key]
            )
        return {key: value for key, value in fields.items() if value is not None}
    if schema.get("type") == "array":
        item = skeleton(schemas, schema["items"], with_zeros=with_zeros)
        return [item] if isinstance(item, dict) else [] if with_zeros else None
    if schema.get("type") == "object":
        return {} if with_zeros else None
    return ZEROS.get(schema.get("type")) if with_zeros else None


@pytest.fixture
def defaulted(cluster, namespace, webhooks):
    """A spec as written, as the model has it, and as the server has it."""
    hook = webhooks.mutating("witness", rules=creating("podtemplates"))
    schemas = cluster.get("/openapi/v3/api/v1")["components"]["schemas"]

    def run(*, with_zeros):
        spec = skeleton(schemas, schemas["io.k8s.api.core.v1.PodSpec"], with_zeros=with_zeros)
        template = manifest("v1", "PodTemplate", "all", template={"spec": spec})
        cluster.request(
            "POST", f"{cluster.collection(template, namespace)}?dryRun=All", template, check=False
        )
        modelled = {"spec": clone(spec)}
        set_template_defaults(modelled)
        seen = hook.calls[-1].request["object"]["template"]
        return {"spec": spec}, {"spec": modelled["spec"]}, {"spec": seen["spec"]}

    return run


@pytest.mark.scenario
@pytest.mark.parametrize("with_zeros", [False, True])
def test_the_model_gives_the_servers_defaults(defaulted, with_zeros):
    _, modelled, seen = defaulted(with_zeros=with_zeros)
    assert [
        (field_path.shape(each.path), each.before, each.after) for each in compare(modelled, seen)
    ] == []


@pytest.mark.scenario
def test_no_zero_that_the_server_can_tell_from_nothing_is_overlooked(defaulted):
    """Else a webhook could remove it unnoticed."""
    written, _, seen = defaulted(with_zeros=True)
    *_, seen_without = defaulted(with_zeros=False)
    overlooked = []
    for path, value in field_path.descendants(written):
        steps = [step for step in path if not isinstance(step, field_path.Item)]
        raw = [key for key, _ in field_path.walk(written, path)]
        if (
            value in ("", 0)
            and at(seen, raw) == value != at(seen_without, raw)
            and vanishes(*steps[-2:], value)
        ):
            overlooked.append(field_path.shape(path))
    assert overlooked == []


def at(value, keys):
    try:
        for key in keys:
            value = value[key]
    except (KeyError, TypeError):
        return None
    return value
