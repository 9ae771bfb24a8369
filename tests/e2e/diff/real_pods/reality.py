"""Really applies a round's workloads, and reads from the audit log what became of each."""

import copy
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

import jsonpatch

from tests.e2e.diff.real_pods.scenes import (
    MAY_LOOP,
    OWNER_ANNOTATION,
    Hook,
    Round,
    Scene,
    behaviour,
    template_of,
)
from tests.sandbox import audit
from tests.sandbox.api import ApiFailure
from tests.sandbox.webhooks import Deny

_CONTROLLERS = "system:serviceaccounts:kube-system"
# The sandbox's own policy leaves the controllers out.
AUDIT_POLICY = copy.deepcopy(audit.POLICY)
AUDIT_POLICY["rules"].insert(
    0,
    {
        "level": "RequestResponse",
        "userGroups": [_CONTROLLERS],
        "verbs": ["create"],
        "resources": [
            {"group": "", "resources": ["pods"]},
            {"group": "apps", "resources": ["replicasets"]},
            {"group": "batch", "resources": ["jobs"]},
        ],
    },
)


@dataclass(frozen=True)
class Edit:
    """One patch in the audit log, with the template or pod before and after it."""

    configuration: str
    webhook: str
    before: dict
    after: dict


@dataclass(frozen=True)
class Fate:
    # One of these two is set.
    pod: dict | None
    refusal: str | None
    # For the workload's write, its ReplicaSet or Job, and its pod, as far as they happened.
    steps: list[list[Edit]]


class Reality:
    """One round's namespace. Different scenes may be played in different threads."""

    def __init__(self, cluster, namespace: str, round: Round) -> None:
        self._cluster, self._namespace, self._round = cluster, namespace, round
        self._lock = threading.Lock()
        self._log_position = cluster.audit_log.stat().st_size
        # By the scene's name: the real writes, and the objects that webhooks got in those.
        self._events = defaultdict(list)
        self._reviewed = defaultdict(list)

    def register(self, webhooks) -> None:
        for hook in self._round.hooks:
            rule = {"apiGroups": ["", "apps", "batch"], "apiVersions": ["v1"]}
            (webhooks.mutating if hook.is_mutating else webhooks.validating)(
                hook.name,
                lambda obj, request, hook=hook: self._review(hook, obj, request),
                configuration=hook.configuration,
                rules=[{**rule, "resources": hook.resources, "operations": hook.operations}],
                down=hook.is_down,
                **hook.fields,
            )

    def install(self, scene: Scene) -> None:
        """Make the live object and its pod. If admission refuses one, the scene changes."""
        if scene.live is None:
            return
        is_written = self._write(scene.live, "apply" if scene.origin == "apply" else "install")
        if not is_written:
            scene.origin, scene.file, scene.live = "install", scene.object, None
            return
        if scene.kind == "CronJob":
            self._make_due(scene)
        if self._await_fate(scene).refusal:
            # Its controller keeps trying, and those tries must not be taken for the file's.
            scene.origin, scene.file = "live", None

    def play(self, scene: Scene) -> Fate:
        """Apply the file, have the controller make the next pod, and delete the workload."""
        cluster, path = self._cluster, self._path(scene)
        before = template_of(cluster.get(path)) if scene.live else None
        old_pods = self._owned(scene, "/api/v1", "pods")
        self._read_log()
        self._events[scene.name].clear()
        try:
            if not scene.file or self._write(scene.file, scene.origin):
                is_same = before == template_of(cluster.get(path))
                self._ask_for_pod(scene, old_pods, is_same)
            return self._await_fate(scene)
        finally:
            cluster.delete(path)

    # The webhooks

    def _review(self, hook: Hook, obj: dict, request: dict) -> None:
        pod, owners = template_of(obj), obj["metadata"].get("ownerReferences")
        # What such an update changes would race with the creation of the pod.
        if request["operation"] == "UPDATE" and (owners or obj["kind"] == "Pod"):
            return
        name, before = pod["metadata"]["labels"]["app"], copy.deepcopy(obj)
        may_loop = MAY_LOOP in pod["metadata"].get("annotations", {})
        if obj["kind"] == "ReplicaSet" and owners and hook.is_mutating and not may_loop:
            return
        if hook.without_owner and owners:
            self._look_up(hook, owners[0], pod)
        behaviour(self._round.seed, hook, name)(pod)
        if obj != before and not request["dryRun"]:
            self._reviewed[name].append((hook.configuration, before, copy.deepcopy(obj)))

    def _look_up(self, hook: Hook, owner: dict, pod: dict) -> None:
        target = {**owner, "metadata": {"name": owner["name"], "namespace": self._namespace}}
        if self._cluster.exists(target):
            if hook.is_mutating:
                pod["metadata"].setdefault("annotations", {})[OWNER_ANNOTATION] = owner["kind"]
        elif hook.without_owner == "deny":
            raise Deny(f'{owner["kind"]} "{owner["name"]}" not found')
        else:
            time.sleep(hook.fields["timeoutSeconds"] + 1)

    # The real writes

    def _path(self, scene: Scene) -> str:
        return self._cluster.path(scene.object, self._namespace)

    def _owned(self, scene: Scene, root: str, resource: str) -> list[str]:
        path = f"{root}/namespaces/{self._namespace}/{resource}"
        return [
            f"{path}/{each['metadata']['name']}"
            for each in self._cluster.items(path)
            if each["metadata"]["name"].startswith(f"{scene.name}-")
        ]

    def _write(self, obj: dict, how: str) -> bool:
        cluster, namespace = self._cluster, self._namespace
        if how == "apply":
            flags = ("-n", namespace, "--validate=false", "--openapi-patch=false")
            return not cluster.kubectl("apply", "-f", "-", *flags, stdin=obj, check=False).code
        try:
            if how == "install":
                cluster.create(obj, namespace)
            else:
                path = cluster.path(obj, namespace)
                cluster.patch(path, _replacement(cluster.get(path), obj), type="json")
        except ApiFailure:
            return False
        return True

    def _ask_for_pod(self, scene: Scene, old_pods: list[str], is_same: bool) -> None:
        cluster = self._cluster
        if scene.kind == "CronJob":
            for job in self._owned(scene, "/apis/batch/v1", "jobs"):
                cluster.delete(job)
            self._make_due(scene)
        elif scene.kind == "Deployment":
            # The plugin follows a rollout, and a rollout starts with a new ReplicaSet.
            for each in self._owned(scene, "/apis/apps/v1", "replicasets") if is_same else ():
                cluster.delete(each)
        elif scene.kind in ("Job", "IndexedJob"):
            # A deleted pod would count as a failure, and its successor would wait ten seconds.
            labels = {"batch.kubernetes.io/controller-uid": None, "controller-uid": None}
            for pod in old_pods:
                cluster.patch(pod, {"metadata": {"labels": labels}})
        elif old_pods:
            cluster.wait_for(lambda: is_same or _is_observed(cluster.get(self._path(scene))))
            for pod in old_pods:
                cluster.delete(pod)

    def _make_due(self, scene: Scene) -> None:
        """The controller makes up for a missed run at once."""
        status = {"lastScheduleTime": "2020-01-01T00:00:00Z", "active": None}
        self._cluster.patch(f"{self._path(scene)}/status", {"status": status})

    # The audit log

    def _read_log(self) -> None:
        with self._lock, self._cluster.audit_log.open("rb") as log:
            log.seek(self._log_position)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self._log_position += len(line)
                event = json.loads(line)
                if name := self._scene_of(event):
                    self._events[name].append(event)

    def _scene_of(self, event: dict) -> str | None:
        target = event.get("objectRef", {})
        is_write = event["verb"] in ("create", "patch") and "subresource" not in target
        if not is_write or audit.from_plugin(event) or target.get("namespace") != self._namespace:
            return None
        if event["verb"] == "patch":
            return target["name"]
        # Only workloads and pods are logged with their body. A conflict is tried again.
        if "requestObject" in event and event["responseStatus"]["code"] != 409:
            return template_of(event["requestObject"])["metadata"]["labels"]["app"]
        return None

    def _await_fate(self, scene: Scene) -> Fate:
        def last_event() -> dict | None:
            self._read_log()
            events = self._events[scene.name]
            last = next(filter(_is_final, events), None)
            # The server logs a request when it ends, so a pod can precede its owner in the log.
            is_pod = last and last["objectRef"]["resource"] == "pods"
            return None if is_pod and _lacks_owner(scene, events) else last

        last = self._cluster.wait_for(last_event, f"the next pod of {scene}", 60)
        if last["responseStatus"]["code"] >= 400:
            return Fate(None, last["responseStatus"]["message"], [])
        events = self._events[scene.name]
        first = {}
        for event in sorted(events, key=lambda each: each["requestReceivedTimestamp"]):
            first.setdefault(event["objectRef"]["resource"], event)
        steps = [self._edits(scene, event) for event in first.values()]
        return Fate(last["responseObject"], None, steps)

    def _edits(self, scene: Scene, event: dict) -> list[Edit]:
        """The log has each patch, and the webhook has the object that it was made for."""
        annotations = event.get("annotations", {})
        keys = [key for key in annotations if key.startswith("patch.webhook.")]
        keys.sort(key=lambda key: [int(word) for word in key.split("_")[1::2]])
        edits = []
        for logged in (json.loads(annotations[key]) for key in keys):
            before, after = next(
                (before, after)
                for configuration, before, after in reversed(self._reviewed[scene.name])
                if configuration == logged["configuration"]
                and f"{before['kind'].lower()}s" == event["objectRef"]["resource"]
                and _turns_into(before, logged["patch"], after)
            )
            pods = template_of(before), template_of(after)
            edits.append(Edit(logged["configuration"], logged["webhook"], *pods))
        return edits


def _turns_into(obj: dict, patch: list[dict], after: dict) -> bool:
    """Each operation must change something, or a first call's patch would fit the second too."""
    for operation in patch:
        try:
            patched = jsonpatch.apply_patch(obj, [operation])
        except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException):
            return False
        is_overwritten = operation["op"] == "add" and _has_key(obj, operation["path"])
        if patched == obj or is_overwritten:
            return False
        obj = patched
    return obj == after


def _has_key(obj: dict, pointer: str) -> bool:
    parent, key = jsonpatch.JsonPointer(pointer).to_last(obj)
    return isinstance(parent, dict) and key in parent


def _is_final(event: dict) -> bool:
    return event["objectRef"]["resource"] == "pods" or event["responseStatus"]["code"] >= 400


def _lacks_owner(scene: Scene, events: list[dict]) -> bool:
    between = {"Deployment": "replicasets", "CronJob": "jobs"}.get(scene.kind, "pods")
    return all(event["objectRef"]["resource"] != between for event in events)


def _is_observed(obj: dict) -> bool:
    return obj["status"].get("observedGeneration") == obj["metadata"]["generation"]


def _replacement(live: dict, file: dict) -> list[dict]:
    """A JSON patch that replaces the template. A Job keeps the labels that the server gave it."""
    template = copy.deepcopy(template_of(file))
    for key, value in template_of(live)["metadata"]["labels"].items():
        if key.endswith(("controller-uid", "job-name")):
            template["metadata"]["labels"][key] = value
    annotations = live["metadata"].get("annotations", {}) | file["metadata"]["annotations"]
    path = "/spec/jobTemplate/spec/template" if file["kind"] == "CronJob" else "/spec/template"
    return [
        {"op": "add", "path": "/metadata/annotations", "value": annotations},
        {"op": "replace", "path": path, "value": template},
    ]
