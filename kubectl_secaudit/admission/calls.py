"""Asks one webhook or policy about an object, as the API server would."""

import base64
import json
import uuid
from dataclasses import dataclass
from typing import Any

from kubectl_secaudit.admission.chain import Hook
from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.options import ReplayMode
from kubectl_secaudit.apiserver.cel.expressions import conditions_hold
from kubectl_secaudit.apiserver.cel.mutating import mutate
from kubectl_secaudit.apiserver.cel.review import Review, creation_request
from kubectl_secaudit.apiserver.matching import bound_params
from kubectl_secaudit.kube.errors import ClusterError
from kubectl_secaudit.model.errors import SecauditError
from kubectl_secaudit.model.objects import Json, dig
from kubectl_secaudit.model.reason_codes import ReasonCode

_REVIEW_VERSIONS = ("v1", "v1beta1")
_SAFE_SIDE_EFFECTS = ("None", "NoneOnDryRun")
_DEFAULT_TIMEOUT = 10
_NEVER_CALLED = (ReasonCode.FORBIDDEN, ReasonCode.UNAUTHORIZED, ReasonCode.INVALID)


class NotAsked(SecauditError):
    """Its text completes a sentence that begins with the webhook or policy."""


class NoAnswer(NotAsked):
    """The webhook was called and gave nothing usable, so it may fail the server too."""


@dataclass(frozen=True, slots=True)
class WebhookAnswer:
    allowed: bool
    patch: Any


class Caller:
    """Calls webhooks and evaluates policies for one request, as the API server would."""

    def __init__(self, view: ClusterView, request: WriteRequest, mode: ReplayMode) -> None:
        self._view = view
        self._request = request
        self._mode = mode

    def admission_request(self, obj: Json) -> Json:
        wanted = "create selfsubjectreviews, so webhooks are not told who is asking, or replayed"
        as_user = self._request.as_user
        user = self._view.optional(
            ("whoami", as_user), lambda: self._view.cluster.whoami(as_user), wanted
        )
        request = creation_request(obj, self._request.resource.plural, user)
        return {**request, "dryRun": True, "options": {**request["options"], "dryRun": ["All"]}}

    def conditions_hold(self, webhook: Hook, obj: Json) -> bool:
        """Evaluate a webhook's matchConditions. Raises NotAsked where that cannot be done here."""
        if not webhook.conditions:
            return True
        variables = {"object": obj, "oldObject": None, "request": self.admission_request(obj)}
        try:
            return conditions_hold(webhook.conditions, variables)
        except SecauditError as error:
            raise NotAsked(f"has a matchCondition that cannot be judged here: {error}") from None

    def ask(self, webhook: Hook, obj: Json) -> WebhookAnswer:
        """Send a webhook the review that the server would send it. Raises NotAsked."""
        spec, request = webhook.spec, self.admission_request(obj)
        version = next((v for v in spec["admissionReviewVersions"] if v in _REVIEW_VERSIONS), None)
        if self._mode == "off":
            raise NotAsked("was not replayed, because of --replay=off")
        if spec.get("sideEffects") not in _SAFE_SIDE_EFFECTS:
            raise NotAsked("was not replayed, because it may have side effects")
        if "service" not in spec["clientConfig"] and self._mode != "all":
            raise NotAsked("is registered by URL, which only --replay=all calls")
        if version is None or "userInfo" not in request:
            raise NotAsked("was not replayed, because the review that it expects cannot be built")
        uid = str(uuid.uuid4())
        review = {
            "apiVersion": f"admission.k8s.io/{version}",
            "kind": "AdmissionReview",
            "request": {**request, "uid": uid, "object": {**obj, "status": {}}, "oldObject": None},
        }
        return _answer(self._send(spec, review), review if version == "v1" else None)

    def _send(self, spec: Json, review: Json) -> Json:
        # Imported here, so that an offline audit loads no HTTP library.
        from kubectl_secaudit.kube.webhooks import call_url_webhook

        config, timeout = spec["clientConfig"], spec.get("timeoutSeconds", _DEFAULT_TIMEOUT)
        try:
            if "service" in config:
                return self._view.cluster.call_service_webhook(config["service"], review, timeout)
            return call_url_webhook(config["url"], config.get("caBundle"), review, timeout)
        except ClusterError as error:
            kind = NotAsked if error.reason_code in _NEVER_CALLED else NoAnswer
            raise kind(f"could not be replayed: {error}") from None

    def apply_policy(self, policy: Hook, obj: Json) -> Json | None:
        """The object after a policy, or None if the policy does not select it. Raises NotAsked."""
        try:
            namespace = self._view.find("Namespace", self._request.namespace)
            review = Review(obj, self.admission_request(obj), namespace)
            if not all(map(review.matches, policy.matchers)):
                return None
            for params in self.parameters(policy):
                obj = mutate(
                    {"spec": policy.spec},
                    obj,
                    request=self.admission_request(obj),
                    params=params,
                    namespace_object=namespace,
                )
        except SecauditError as error:
            raise NotAsked(f"cannot be evaluated here: {error}") from None
        return obj

    def parameters(self, policy: Hook) -> list[Json | None]:
        """Each parameter object that the binding selects. Raises ClusterError."""
        kind, reference = policy.spec.get("paramKind"), policy.param_ref
        if not kind or not reference:
            return [None]
        resource = self._view.cluster.resource_for(kind["apiVersion"], kind["kind"])
        # A Secret's data stays in the cluster.
        if resource is None or resource.kind == "Secret":
            raise NotAsked(f"its parameters, of kind {kind['kind']}, are not read")
        namespace = reference.get("namespace") or self._request.namespace
        candidates = self._view.items(
            resource, namespace if resource.namespaced else None, name=reference.get("name")
        )
        return [*bound_params(reference, candidates)]


def _answer(reply: Json, strict_review: Json | None) -> WebhookAnswer:
    """The server checks a v1 reply's type and uid, and takes an older one on trust."""
    response = reply.get("response")
    if not isinstance(response, dict):
        raise NoAnswer("answered the replay with no response")
    if strict_review:
        if response.get("uid") != dig(strict_review, "request", "uid"):
            raise NoAnswer("answered the replay with the uid of another request")
        if any(reply.get(key) != strict_review[key] for key in ("apiVersion", "kind")):
            raise NoAnswer("answered the replay with something other than an AdmissionReview")
        if response.get("patch") and response.get("patchType") != "JSONPatch":
            raise NoAnswer("answered the replay with a patch that is not a JSONPatch")
    try:
        patch = json.loads(base64.b64decode(response.get("patch") or "") or "[]")
    except (TypeError, ValueError, RecursionError):
        raise NoAnswer("answered the replay with a patch that is not JSON in base64") from None
    return WebhookAnswer(response.get("allowed") is True, patch or [])
