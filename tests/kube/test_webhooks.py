"""Calls to real TLS webhooks, by URL and through the API server's Service proxy."""

import base64
import threading

import pytest
import trustme

from kubectl_secaudit.kube.errors import WebhookCallError
from kubectl_secaudit.kube.webhooks import call_url_webhook
from tests.kube.scenes import POD, failure, outcome
from tests.sandbox.cluster import rule
from tests.sandbox.webhook_server import Handler, WebhookServer
from tests.sandbox.webhooks import Raw

REVIEW = {
    "apiVersion": "admission.k8s.io/v1",
    "kind": "AdmissionReview",
    "request": {"uid": "1", "dryRun": True, "object": POD},
}
SERVICE = {"namespace": "default", "name": "hook"}
BAD_REPLIES = {
    "html": (Raw("<html>"), "junk"),
    "list": (Raw("[]"), "junk"),
    "nested": (Raw("[" * 100_000), "junk"),
    "500": (Raw("{}", 500), "junk"),
    "redirect": (Raw("", 307, {"Location": "/elsewhere"}), "redirect"),
    "huge": (Raw(b" " * (9 << 20) + b"{}"), "huge"),
}


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


class TestByUrl:
    @pytest.fixture
    def server(self, cluster):
        running = WebhookServer("127.0.0.1", *cluster.certificate("127.0.0.1"))
        running.handlers |= {"/hook": Handler(), "/elsewhere": Handler()}
        running.url = f"https://127.0.0.1:{running.server_port}/hook"
        yield running
        running.close()

    @pytest.fixture
    def call(self, cluster, server):
        return lambda timeout=10: call_url_webhook(server.url, cluster.ca_bundle, REVIEW, timeout)

    @pytest.mark.scenario
    def test_it_gets_the_review_and_no_credentials(self, client, server, call):
        client(as_user="someone").version()
        assert call()["response"] == {"uid": "1", "allowed": True}
        (received,) = server.handlers["/hook"].calls
        assert received.review == REVIEW
        assert not [name for name in received.headers if name.startswith(("Auth", "Impersonate"))]

    @pytest.mark.parametrize(("reply", "code"), BAD_REPLIES.values(), ids=BAD_REPLIES)
    def test_a_bad_reply_is_named(self, server, call, reply, code):
        server.handlers["/hook"].raw = lambda _: reply
        error = failure(call)
        assert (type(error), error.reason_code) == (WebhookCallError, code)
        assert server.handlers["/elsewhere"].calls == []
        server.handlers["/hook"].raw = None
        assert call()["response"]["allowed"]

    def test_a_hang_is_not_waited_for_again_and_again(self, server, call, release):
        server.handlers["/hook"].function = lambda *_: release.wait()
        assert {failure(call, 0.2).reason_code for _ in range(1000)} == {"timeout"}
        assert len(server.handlers["/hook"].calls) <= 2

    @pytest.mark.scenario
    def test_the_certificate_must_come_from_the_bundle(self, server):
        other = base64.b64encode(trustme.CA().cert_pem.bytes()).decode()
        for bundle, words in ((other, "not trusted"), (None, "not trusted"), ("a", "caBundle")):
            assert words in str(failure(call_url_webhook, server.url, bundle, REVIEW, 10))
        assert server.handlers["/hook"].calls == []

    @pytest.mark.parametrize("start", ["http://", "https://me:pw@", "ftp://", "", "https://["])
    def test_only_plain_https_is_called(self, cluster, server, start):
        url = server.url.replace("https://", start)
        assert (
            failure(call_url_webhook, url, cluster.ca_bundle, REVIEW, 10).reason_code == "invalid"
        )

    def test_only_a_dry_run_is_sent(self, cluster, server):
        with pytest.raises(ValueError, match="not a dry-run"):
            call_url_webhook(server.url, cluster.ca_bundle, {"request": {"object": POD}}, 10)


def test_a_missing_proxy_right_is_named_and_not_tried_again(cluster, client, proxy, namespace):
    user = cluster.user(namespace, rules=[rule("get", "pods")])
    connection = client(proxy.kubeconfig(user={"token": user.token}))
    errors = [failure(connection.call_service_webhook, SERVICE, REVIEW, 10) for _ in range(20)]
    assert {(type(error), error.reason_code) for error in errors} == {
        (WebhookCallError, "forbidden")
    }
    assert "create services/proxy in namespace default" in str(errors[-1])
    assert len(proxy.requests) == 2


def test_an_absent_service_is_unreachable_and_the_server_still_serves(client):
    connection = client()
    error = failure(connection.call_service_webhook, SERVICE, REVIEW, 10)
    assert (error.reason_code, "not found" in str(error)) == ("unreachable", True)
    assert outcome(connection) == "admitted"


@pytest.mark.netns
def test_through_the_service_proxy(client, webhooks, release):
    hook = webhooks.mutating("behind-a-service", service=True)

    def call(timeout=10):
        connection = client(as_user="someone", as_groups=("system:masters",))
        return connection.call_service_webhook(hook.client_config["service"], REVIEW, timeout)

    assert call()["response"]["allowed"]
    assert not [name for name in hook.calls[0].headers if name.startswith(("Auth", "Impersonate"))]
    for reply, code in BAD_REPLIES.values():
        hook.handler.raw = lambda _, reply=reply: reply
        assert failure(call).reason_code == code
    hook.handler.raw = lambda _: release.wait() and None
    assert failure(call, 0.3).reason_code == "timeout"
