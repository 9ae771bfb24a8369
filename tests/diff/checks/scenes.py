"""Turns the examples of the checks into workloads, and into what webhooks do to them."""

import re
from pathlib import Path

import yaml

from kubectl_secaudit.model.objects import clone
from tests.builders import container, in_namespace, manifest, pod, workload

EXAMPLES, EDGES = (
    yaml.safe_load((Path(__file__).parent / name).read_text())
    for name in ("examples.yaml", "edges.yaml")
)


def namespace_of(name):
    return re.sub(r"\W+", "-", name.lower())[:60].strip("-")


def objects_in(namespace, outlines):
    for outline in map(dict, outlines):
        head = outline.pop("apiVersion", "v1"), outline.pop("kind"), outline.pop("name")
        obj = manifest(*head, **outline)
        yield obj if obj["kind"] == "RuntimeClass" else in_namespace(namespace, obj)


def as_pod(part):
    """An example's pod, with an image in each container."""
    spec = clone(part or {})
    metadata = {key: spec.pop(key) for key in ("labels", "annotations") if key in spec}
    for name in spec.keys() & {"containers", "initContainers"}:
        spec[name] = [container(**each) for each in spec[name]]
    return {"metadata": metadata, "spec": spec}


def workload_of(namespace, example):
    written = as_pod(example.get("template"))
    options = {**written["metadata"], **written["spec"]}
    kind = example.get("kind", "Deployment")
    obj = (
        pod(**options) if kind == "Pod" else workload(kind, pod=options, **example.get("spec", {}))
    )
    return in_namespace(namespace, obj)


def edited(live, before, after):
    """`live` with the differences between `before` and `after`. What neither has is kept."""
    if before == after:
        return live
    if isinstance(live, dict) and isinstance(after, dict):
        before = before or {}
        kept = {key: value for key, value in live.items() if key not in before}
        return kept | {key: edited(live.get(key), before.get(key), after[key]) for key in after}
    if isinstance(live, list) and all("name" in item for item in after):
        was, now = ({item["name"]: item for item in items} for items in (before or (), live))
        items = [edited(now.pop(each["name"], None), was.get(each["name"]), each) for each in after]
        # The server's token volume stays. Its image pull secrets are replaced, as a list.
        return items + [item for name, item in now.items() if name.startswith("kube-api-access")]
    return after


def is_part_of(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_part_of(value, whole[key]) for key, value in part.items())
    if isinstance(part, list):
        return all(any(is_part_of(item, other) for other in whole) for item in part)
    return part == whole
