"""A stand-in for `Cluster` that holds objects in memory, for table tests that need no server."""

import base64
import json
from collections import Counter

import jsonpatch

from kubectl_secaudit.kube.errors import ApiError, WebhookCallError
from kubectl_secaudit.kube.metrics import AdmissionMetrics
from kubectl_secaudit.model.objects import clone
from kubectl_secaudit.model.reason_codes import ReasonCode
from tests.builders import manifest

_POD_CREATION = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "operations": ["CREATE"],
    "resources": ["pods"],
}


class FakeCluster:
    """`forbidden` names the kinds that may not be read. `gates` is what /metrics says."""

    def __init__(self, *objects, forbidden=(), gates=None, release=34, has_static_hooks=False):
        self.objects = list(objects)
        self.reads = Counter()
        self._forbidden = forbidden
        self._gates = gates
        self._release = release
        self._has_static_hooks = has_static_hooks
        self._webhooks = {}

    def add_webhook(self, name, mutate, **fields):
        """Register a pod webhook. `mutate(pod, request)` edits the pod; with None it is down."""
        self._webhooks[name] = mutate
        webhook = {
            "name": name,
            "rules": [_POD_CREATION],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"name": name}},
            **fields,
        }
        kind, place = "MutatingWebhookConfiguration", f"{len(self.objects):03}"
        self.objects.append(
            manifest("admissionregistration.k8s.io/v1", kind, place, webhooks=[webhook])
        )

    def list(self, resource, namespace=None, **_filters):
        self.reads[resource.kind] += 1
        if resource.kind in self._forbidden:
            raise ApiError(403, "Forbidden", f"{resource.plural} is forbidden")
        return [obj for obj in self.objects if obj["kind"] == resource.kind]

    def get(self, resource, name, namespace=None):
        for obj in self.list(resource):
            if obj["metadata"]["name"] == name:
                return obj
        raise ApiError(404, "NotFound", f"{name} not found")

    def version(self):
        return 1, self._release

    def feature_gates(self):
        return self._gates

    def admission_metrics(self):
        return AdmissionMetrics(b"", Counter(), Counter(), self._has_static_hooks)

    def served(self, group, plural):
        return None

    def whoami(self, as_user=None):
        return {"username": "tester"}

    def call_service_webhook(self, service, review, timeout):
        mutate, request = self._webhooks[service["name"]], review["request"]
        if mutate is None:
            raise WebhookCallError("It cannot be reached.", ReasonCode.UNREACHABLE)
        pod = clone(request["object"])
        mutate(pod, request)
        patch = json.dumps(jsonpatch.make_patch(request["object"], pod).patch)
        response = {
            "uid": request["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": base64.b64encode(patch.encode()).decode(),
        }
        return {**review, "response": response}
