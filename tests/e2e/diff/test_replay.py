"""Replay sends what the server sends, and uses only answers that it can trust."""

import base64
import json
import uuid

from tests.builders import UNCONFINED, container, deployment
from tests.e2e.mutators import annotate, innocent, strip_apparmor
from tests.e2e.results import source
from tests.sandbox.webhooks import Raw

UNCONFINED_WEB = deployment(securityContext=UNCONFINED)


def test_the_replay_sends_what_the_server_sends(cluster, webhooks, diff):
    first = webhooks.mutating("first", innocent, reinvocationPolicy="IfNeeded")
    webhooks.mutating(
        "injector", lambda pod, _: pod["spec"]["containers"].append(container("side"))
    )
    skipped = webhooks.mutating("skipped", innocent, objectSelector={"matchLabels": {"a": "b"}})
    diff(UNCONFINED_WEB, "--replay=all")

    def essence(call):
        request = {
            key: value for key, value in call.request.items() if key not in ("uid", "options")
        }
        request["object"]["metadata"].pop("managedFields", None)
        return request

    from_server = [call for call in first.calls if not call.from_plugin]
    assert len(from_server) == 2
    assert list(map(essence, first.replays)) == list(map(essence, from_server))
    assert skipped.replays == []
    assert all(cluster.token not in str(call.headers) for call in first.replays)


def test_the_last_writer_is_named_after_reinvocation(webhooks, diff):
    webhooks.mutating("stubborn", annotate("owner", "a"), reinvocationPolicy="IfNeeded")
    webhooks.mutating("rival", annotate("owner", "b"))
    found = source(diff(deployment(), "--replay=all"), "metadata.annotations.owner")
    assert found["name"] == "stubborn.example.com"


def test_a_webhook_that_is_not_repeatable_stays_a_candidate(webhooks, diff):
    webhooks.mutating("dice", lambda pod, request: annotate("id", str(uuid.uuid4()))(pod, request))
    webhooks.mutating("guilty", strip_apparmor)
    result = diff(UNCONFINED_WEB, "--replay=all")
    assert source(result)["name"] == "guilty.example.com"
    found = source(result, "metadata.annotations.id")
    assert (found["name"], found["candidates"]) == (None, ["dice.example.com"])


def reply_with(**response):
    def raw(call):
        body = {"uid": call.request["uid"], "allowed": True, "patchType": "JSONPatch", **response}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": body}
        return Raw(json.dumps(review).encode())

    return raw


def patching(*operations):
    return reply_with(patch=base64.b64encode(json.dumps(operations).encode()).decode())


def test_a_webhook_that_answers_the_replay_badly_stays_a_candidate(webhooks, diff):
    bad_answers = [
        (lambda call: Raw(b"<html>"), "not an AdmissionReview"),
        (lambda call: Raw(b"{}"), "no response"),
        (lambda call: Raw(b"", 302, {"Location": "/elsewhere"}), "302"),
        (reply_with(uid="another"), "uid of another request"),
        (reply_with(allowed=False), "denied the replay"),
        (reply_with(patch="!!!a"), "not JSON in base64"),
        (patching({"op": "remove", "path": "/spec/absent"}), "does not apply at /spec/absent"),
        (patching({"op": "replace", "path": "/spec/containers", "value": 3}), "must be a list"),
        (patching({"op": "remove", "path": "/metadata"}), "cannot be used"),
        (patching({"op": "replace", "path": "", "value": []}), "cannot be used"),
        (patching(7), "cannot be used"),
    ]
    answer = None
    webhooks.mutating(
        "moody", strip_apparmor, raw=lambda call: answer(call) if call.from_plugin else None
    )
    webhooks.mutating("honest", annotate("seen"))
    for answer, reason in bad_answers:  # noqa: B007
        result = diff(UNCONFINED_WEB, "--replay=all")
        assert (source(result)["name"], source(result)["candidates"]) == (
            None,
            ["moody.example.com"],
        )
        assert reason in source(result)["reasons"][0]
        assert source(result, "metadata.annotations.seen")["name"] == "honest.example.com"


def test_a_clean_pod_is_not_replayed_to_its_only_webhook(webhooks, diff):
    hook = webhooks.mutating("optional", innocent, failurePolicy="Ignore")
    assert diff(deployment(), "--replay=all").json["summary"]["clean"] == 1
    assert hook.replays == []
