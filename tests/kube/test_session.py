"""Which failures are retried, with the real server behind a proxy that misbehaves."""

import pytest

from kubectl_secaudit.kube.errors import ApiError
from tests.kube.scenes import CONFIG_MAPS, POD, PODS, failure, outcome
from tests.sandbox import faulty_proxy as faults
from tests.sandbox.webhooks import Deny

pytestmark = pytest.mark.usefixtures("quick_retries")

FAULTS = {
    "reset": (faults.reset, "unreachable", "reset or closed"),
    "cut short": (faults.cut_short, "unreachable", "before the reply was complete"),
    "half of the JSON": (faults.half_json, "server-error", "incomplete"),
    "500": (faults.api_status(500, "etcdserver: leader changed"), "server-error", "leader changed"),
    "502 page": (faults.html(502), "server-error", "502 with an HTML page"),
    "200 page": (faults.html(200), "server-error", "200 with an HTML page"),
    "403 page": (faults.html(403), "server-error", "403 with an HTML page"),
    "404 page": (faults.html(404), "server-error", "404 with an HTML page"),
    "200 of other JSON": (faults.answer(200, {"ok": True}), "server-error", "unexpected body"),
    "redirect": (faults.answer(307, "", {"Location": "/login"}), "server-error", "a redirect"),
    "429": (faults.answer(429, "Too many requests"), "throttled", "--concurrency"),
}


@pytest.mark.parametrize(("fault", "code", "words"), FAULTS.values(), ids=FAULTS)
@pytest.mark.scenario
def test_a_passing_fault_is_retried_and_a_lasting_one_is_named(client, proxy, fault, code, words):
    connection = client(proxy.kubeconfig())
    proxy.fail(fault, times=2)
    reply = connection.dry_run_create(PODS, "default", POD)
    audit_ids = [request.headers["Audit-Id"] for request in proxy.requests]
    assert len(set(audit_ids)) == 3
    assert reply.audit_id == audit_ids[-1]

    proxy.fail(fault)
    for error in (
        failure(connection.dry_run_create, PODS, "default", POD),
        failure(list, client(proxy.kubeconfig()).list(CONFIG_MAPS, "default")),
    ):
        assert error.reason_code == code
        assert words in str(error)
        # Callers read an ApiError's 403 as a denial, and its 404 as absence.
        assert not isinstance(error, ApiError) or error.status >= 429
    assert len(proxy.requests) <= 3 + 2 * 9
    assert all(request.path != "/login" for request in proxy.requests)


def test_a_conflict_is_not_retried(cluster, client, proxy, namespace):
    cluster.create(POD, namespace)
    assert outcome(client(proxy.kubeconfig()), namespace) == "conflict"
    assert len(proxy.requests) == 1


def test_admission_is_not_retried_whatever_code_it_picks(client, proxy, namespace, webhooks):
    def deny(pod, _request):
        raise Deny("no", int(pod["metadata"]["name"]))

    connection = client(proxy.kubeconfig())
    webhooks.validating("picky", deny)
    for code in (401, 429, 503):
        pod = POD | {"metadata": {"name": str(code)}}
        assert failure(connection.dry_run_create, PODS, namespace, pod).status == code
    webhooks.mutating("down", down=True)
    assert "failed calling" in failure(connection.dry_run_create, PODS, namespace, POD).message
    assert len(proxy.requests) == 4
