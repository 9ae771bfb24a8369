"""The real server behind a proxy that misbehaves."""

import contextlib
import socket
import threading
import time
from itertools import pairwise

import pytest

from kubectl_secaudit.kube import session
from kubectl_secaudit.kube.errors import ApiError, ClusterError
from kubectl_secaudit.kube.options import ConnectionOptions
from tests.kube.scenes import CONFIG_MAPS, POD, PODS, failure, outcome
from tests.sandbox import faulty_proxy as faults
from tests.sandbox.faulty_proxy import is_dry_run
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


@pytest.mark.parametrize(
    "fault",
    [faults.stall, faults.drip(headers_at_once=False), faults.drip(headers_at_once=True)],
    ids=["stall", "dripping headers", "dripping body"],
)
def test_the_timeout_covers_the_whole_reply(client, proxy, fault):
    proxy.fail(fault, when=is_dry_run)
    connection = client(proxy.kubeconfig(), request_timeout=0.4)
    error = failure(connection.dry_run_create, PODS, "default", POD)
    assert error.reason_code == "timeout"
    assert "--request-timeout" in str(error)


def test_a_server_that_never_shakes_hands_times_out(client):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        server = f"https://127.0.0.1:{mute.getsockname()[1]}"
        assert outcome(client(server=server, request_timeout=0.1)) == "timeout"


def test_a_closed_port_is_named(client):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed.getsockname()[1]}"
        error = failure(client(server=server).version)
    assert f"{server}: connection refused;" in str(error)


def test_there_is_a_timeout_unless_it_is_zero(client):
    assert ConnectionOptions().timeout == 35
    assert ConnectionOptions(request_timeout=0).timeout is None
    assert outcome(client(request_timeout=0)) == outcome(client(request_timeout=1e30)) == "admitted"


def test_retry_after_is_obeyed(client, proxy):
    proxy.fail(faults.answer(429, "", {"Retry-After": "1"}), times=1)
    assert outcome(client(proxy.kubeconfig())) == "admitted"
    ((first, second),) = pairwise(proxy.requests)
    assert second.at - first.at >= 1


@pytest.mark.parametrize("wait", ["3600", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_a_retry_after_beyond_the_timeout_is_neither_awaited_nor_cut_short(client, proxy, wait):
    proxy.fail(faults.answer(429, "", {"Retry-After": wait}))
    assert outcome(client(proxy.kubeconfig())) == "throttled"
    assert len(proxy.requests) == 1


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


@pytest.mark.parametrize("fault", [faults.stall, faults.reset, faults.html(503)])
def test_once_the_server_is_gone_a_thousand_calls_fail_without_asking(client, proxy, fault):
    proxy.fail(fault)
    connection = client(proxy.kubeconfig(), request_timeout=0.3, concurrency=4)
    outcomes = connection.map(lambda index: outcome(connection, f"ns-{index}"), range(1000))
    assert set(outcomes) <= {"timeout", "unreachable", "server-error"}
    assert len(proxy.requests) <= 4 * 7


def test_one_stalled_namespace_is_given_up_alone(client, proxy):
    proxy.fail(faults.stall, when=lambda request: "/stuck/" in request.path)
    connection = client(proxy.kubeconfig(), request_timeout=0.5, concurrency=8)
    assert set(connection.map(lambda _: outcome(connection, "stuck"), range(200))) == {"timeout"}
    assert sum(map(is_dry_run, proxy.requests)) <= 24
    assert outcome(connection) == "admitted"


def test_scattered_stalls_do_not_cost_the_other_pods_their_check(client, proxy):
    proxy.fail(faults.stall, when=lambda request: b"stuck" in request.body)
    connection = client(proxy.kubeconfig(), request_timeout=1, concurrency=8)

    def admitted(index):
        pod = POD | {"metadata": {"name": "web" if index % 4 else "stuck"}}
        with contextlib.suppress(ClusterError):
            return connection.dry_run_create(PODS, "default", pod)

    results = connection.map(admitted, range(48))
    assert [bool(result) for result in results] == [bool(index % 4) for index in range(48)]


@pytest.mark.slow
def test_the_server_is_not_made_to_wait_for_a_hung_webhook_again_and_again(
    client, namespace, webhooks
):
    hook = webhooks.mutating("hung", lambda *_: time.sleep(1.5), timeoutSeconds=1)
    connection = client()
    outcomes = connection.map(lambda _: outcome(connection, namespace), range(1000))
    assert set(outcomes) == {"server-error", "webhook-down"}
    assert len(hook.calls) <= 48
    assert outcome(connection) == "admitted"


def test_a_server_that_comes_back_is_used_again(client, proxy, cluster, monkeypatch):
    monkeypatch.setattr(session, "_SHORTEST_REST", 0.05)
    connection = client(proxy.kubeconfig())
    proxy.fail(faults.html(503))
    assert outcome(connection) == "server-error"
    proxy.heal()
    cluster.wait_for(lambda: outcome(connection) == "admitted")
    assert outcome(connection) == "admitted"


def test_requests_in_flight_shrink_when_the_server_throttles(client, proxy):
    seats = threading.Semaphore(2)
    refused = []

    def two_seats(exchange):
        if not seats.acquire(blocking=False):
            refused.append(exchange.seen)
            return faults.answer(429)(exchange)
        time.sleep(0.005)
        reply = exchange.ask_server()
        seats.release()
        return exchange.send(*reply)

    proxy.fail(two_seats)
    connection = client(proxy.kubeconfig())
    assert set(connection.map(lambda _: outcome(connection), range(80))) == {"admitted"}
    assert 0 < len(refused) < 60
