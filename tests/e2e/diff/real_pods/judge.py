"""Compares what the plugin said of a workload with what really became of it."""

import json
import re
from collections.abc import Iterator

import jsonpatch

from kubectl_secaudit.model.field_path import ABSENT, overlap, value_at
from tests.e2e.diff.real_pods.reality import Edit, Fate
from tests.e2e.diff.real_pods.scenes import (
    MUTATED_PATHS,
    NAME_LABEL,
    OWNER_ANNOTATION,
    RANDOM_ANNOTATION,
    Round,
    Scene,
)
from tests.paths import parse

_GENERATED_LABELS = ("-hash", "controller-uid", "pod-template-generation")


def codes(said: dict) -> set[str]:
    return {each["code"] for each in said["assumptions"]}


def disagreements(round: Round, scene: Scene, said: dict, fate: Fate) -> Iterator[tuple[str, str]]:
    """Each as its type and its details."""
    if said["status"] == "denied" and fate.pod:
        yield "denied, but really admitted", said["reason"]
    if said["status"] == "admitted" and fate.refusal:
        yield "admitted, but really refused", fate.refusal
    if said["status"] == "admitted" and "admittedPod" not in said:
        yield "no pod", "--show-pod gave none"
    if fate.pod and "admittedPod" in said:
        pods = (_comparable(scene, said, pod) for pod in (said["admittedPod"], fate.pod))
        if patch := jsonpatch.make_patch(*pods).patch:
            yield "another pod", f"from the plugin's to the real one: {patch}"
    if fate.pod and said["status"] == "admitted":
        yield from (("change not reported", path) for path in _unreported(said, fate))
    for change in said["changes"] if fate.pod else ():
        yield from _wrong_source(change, fate)
    if round.is_healthy and round.is_admin:
        if said["status"] == "unchecked":
            yield "unchecked on a healthy cluster", said["reason"]
        for each in said["assumptions"]:
            if not _is_unavoidable(each["code"], round, scene):
                yield "approximate on a healthy cluster", json.dumps(each)


def _is_unavoidable(code: str, round: Round, scene: Scene) -> bool:
    """The scenes in which no dry-run can show an admin the real request."""
    if code == "owner-missing":
        return scene.origin == "install" and any(hook.without_owner for hook in round.hooks)
    if code == "name-taken":
        is_live = scene.kind == "StatefulSet" and scene.origin != "install"
        return is_live and round.evidence == "default"
    return False


def _comparable(scene: Scene, said: dict, pod: dict) -> dict:
    """The pod without its generated names, hashes and uids."""
    metadata = pod["metadata"]
    labels = {
        key: "*" if key.endswith(_GENERATED_LABELS) else value
        for key, value in metadata["labels"].items()
    }
    annotations = dict(metadata.get("annotations", {}))
    if RANDOM_ANNOTATION in annotations:
        annotations[RANDOM_ANNOTATION] = "*"
    owners = [owner["kind"] for owner in metadata.get("ownerReferences", ())]
    if "owner-missing" in codes(said):
        # The plugin has said that it could not see what a webhook makes of the owner.
        owners, _ = [], annotations.pop(OWNER_ANNOTATION, None)
    if "name-taken" in codes(said):
        labels.pop(NAME_LABEL, None)
    text = json.dumps(
        {
            "name": metadata["name"] if scene.kind == "StatefulSet" else None,
            "labels": labels,
            "annotations": annotations,
            "finalizers": metadata.get("finalizers"),
            "owners": owners,
            "spec": pod["spec"],
        }
    )
    text = re.sub(r"kube-api-access-[\w*]+", "kube-api-access-*", text)
    return json.loads(re.sub(rf"{scene.name}-\d{{8}}", f"{scene.name}-*", text))


def _changers(edits: list[Edit], path: tuple) -> list[Edit]:
    return [each for each in edits if value_at(each.before, path) != value_at(each.after, path)]


def _unreported(said: dict, fate: Fate) -> Iterator[str]:
    """What the webhooks really changed, and the report leaves out."""
    reported = [parse(change["path"]) for change in said["changes"]]
    for text in MUTATED_PATHS:
        if text.endswith(NAME_LABEL) and "name-taken" in codes(said):
            continue
        path = parse(text)
        edits = _changers([edit for step in fate.steps for edit in step], path)
        is_changed = edits and value_at(edits[0].before, path) != value_at(edits[-1].after, path)
        if is_changed and not any(overlap(path, each) for each in reported):
            yield f"{text}, by {[edit.configuration for edit in edits]}"


def _wrong_source(change: dict, fate: Fate) -> Iterator[tuple[str, str]]:
    """The true source is the last to change the path in one step, or the last to add it."""
    path, source = parse(change["path"]), change["source"]
    if change["op"] == "moved" and isinstance(change["after"], int):
        path = path[:-1]
    true = []
    for step in fate.steps:
        edits = _changers(step, path)
        adders = [each for each in edits if value_at(each.before, path) is ABSENT]
        true += edits[-1:] + (adders[-1:] if isinstance(change["after"], dict | list) else [])
    names = [(each.configuration, each.webhook) for each in true]
    details = f"{change['op']} {change['path']}: {source}, but the log has {names}"
    if source["name"] and (source["configuration"], source["name"]) not in names:
        yield "wrong source", details
    listed = " ".join(source["candidates"])
    if not source["name"] and not any(webhook in listed for _, webhook in names):
        yield "source not among the candidates", details
