"""Who is named for a change, given what the server did and what a replay shows. No server runs."""

from dataclasses import replace

import pytest

from kubectl_secaudit.admission.cluster_view import ClusterView
from kubectl_secaudit.admission.dry_run import WriteRequest
from kubectl_secaudit.admission.submission import PodSubmission
from kubectl_secaudit.diff.blame.attribute import Blame
from kubectl_secaudit.diff.compare import compare
from kubectl_secaudit.kube.resources import builtin
from tests.builders import UNCONFINED, pod
from tests.e2e.mutators import innocent, label, strip_apparmor
from tests.fake_cluster import FakeCluster

STRIPS, INNOCENT, DOWN = strip_apparmor, innocent, None
OPT_IN = {"objectSelector": {"matchLabels": {"opt-in": "yes"}}}
BY_URL = {"clientConfig": {"url": "https://webhook.example.com"}}
SERVER = "kube-apiserver"


def source_of_lost_field(*webhooks, replay="proxy", labels=None, **options):
    """The server has dropped appArmorProfile. Each webhook is (what a replay sees, its fields)."""
    cluster = FakeCluster(**{"gates": {"AppArmorFields": True}, **options})
    for name, (mutate, fields) in zip("abc", webhooks, strict=False):
        cluster.add_webhook(name, mutate, **fields)
    view = ClusterView(cluster)
    sent = pod(securityContext=UNCONFINED, metadata={"namespace": "shop"})
    request = WriteRequest(builtin("Pod"), "shop", sent)
    reply = PodSubmission(view, request).before_mutators
    strip_apparmor(reply, None)
    reply["metadata"]["labels"].update(labels or {})
    submission = PodSubmission(view, replace(request, reply=reply))
    (change,) = (c for c in compare(submission.expected, submission.admitted) if c.op == "removed")
    ((_, source),) = Blame(view, submission, replay).sources(change, submission.admitted)
    return source


@pytest.mark.parametrize(
    ("webhooks", "options", "name", "evidence"),
    [
        ([(INNOCENT, {}), (STRIPS, {})], {}, "b", "replay"),
        ([(STRIPS, {}), (STRIPS, {})], {}, "a", "replay"),
        ([(STRIPS, OPT_IN), (STRIPS, {})], {}, "b", "replay"),
        ([(label("opt-in"), {}), (STRIPS, OPT_IN)], {"labels": {"opt-in": "yes"}}, "b", "replay"),
        ([(STRIPS, {})], {"replay": "off"}, "a", "elimination"),
        ([(DOWN, {}), (STRIPS, OPT_IN)], {}, "a", "elimination"),
        ([(STRIPS, {})], {"gates": {"AppArmorFields": False}}, "AppArmorFields", "server"),
    ],
    ids=[
        "the one whose replay does it",
        "the first of two that would",
        "not one whose selector is unmet",
        "one that an earlier webhook's label selects",
        "the only one, without a replay",
        "the only one that matches, though it cannot be replayed",
        "a gate that is off, before any webhook",
    ],
)
def test_a_source_is_named_on_proof(webhooks, options, name, evidence):
    source = source_of_lost_field(*webhooks, **options)
    assert (source.name, source.evidence, source.candidates) == (name, evidence, ())


@pytest.mark.parametrize(
    ("webhooks", "options", "candidates"),
    [
        ([(INNOCENT, {}), (STRIPS, {})], {"replay": "off"}, ("a", "b")),
        ([(DOWN, {}), (DOWN, {})], {}, ("a", "b")),
        ([(INNOCENT, {}), (DOWN, {})], {}, ("b",)),
        ([(INNOCENT, {}), (STRIPS, BY_URL)], {}, ("b",)),
        ([(INNOCENT, {})], {}, ("a", SERVER)),
        ([], {}, (SERVER,)),
        ([(STRIPS, BY_URL)], {"has_static_hooks": True}, ("a", SERVER)),
        ([(STRIPS, {})], {"forbidden": ["MutatingWebhookConfiguration"]}, ()),
    ],
    ids=[
        "two, without a replay",
        "two that cannot be replayed",
        "a harmless replay clears nobody else",
        "a url webhook is not called unasked",
        "the only one does not repeat it",
        "no webhook at all",
        "the server loads others from files",
        "webhooks may not be listed",
    ],
)
def test_without_proof_there_are_only_candidates(webhooks, options, candidates):
    source = source_of_lost_field(*webhooks, **options)
    assert (source.name, source.evidence, source.candidates) == (None, "none", candidates)


def test_a_name_says_which_earlier_webhook_was_not_observed():
    source = source_of_lost_field((DOWN, {}), (STRIPS, {}))
    assert source.name == "b"
    assert source.reasons == ("Webhook a runs earlier and was not observed. It may do the same.",)


def test_a_name_says_that_a_webhook_from_a_file_may_have_come_first():
    source = source_of_lost_field((STRIPS, {}), has_static_hooks=True, release=37)
    assert source.name == "a"
    assert "from files" in source.reasons[0]
