"""Retry-After, the limit on requests in flight, and giving up on a dead server."""

import contextlib
import threading
import time
from itertools import pairwise

import pytest

from kubectl_secaudit.kube import session
from kubectl_secaudit.kube.errors import ClusterError
from tests.builders import manifest
from tests.kube.scenes import POD, PODS, outcome, statuses
from tests.sandbox import faulty_proxy as faults
from tests.sandbox.faulty_proxy import is_dry_run

FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"

pytestmark = pytest.mark.usefixtures("quick_retries")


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


def test_priority_and_fairness_slows_a_run_and_fails_nothing(cluster, client, namespace, webhooks):
    user = cluster.user(namespace, role="edit")
    few_seats = {
        "nominalConcurrencyShares": 1,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    level = {"type": "Limited", "limited": few_seats}
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    subject = {"kind": "User", "user": {"name": user.name}}
    schema = {
        "priorityLevelConfiguration": {"name": namespace},
        "matchingPrecedence": 100,
        "rules": [{"subjects": [subject], "resourceRules": [everything]}],
    }
    cluster.create(manifest(FLOW_CONTROL, "PriorityLevelConfiguration", namespace, spec=level))
    flow = cluster.create(manifest(FLOW_CONTROL, "FlowSchema", namespace, spec=schema))
    cluster.wait_for(lambda: cluster.get(flow)["status"].get("conditions"))
    webhooks.mutating("slow", lambda *_: time.sleep(0.05))
    connection = client(user.kubeconfig)
    assert set(connection.map(lambda _: outcome(connection, namespace), range(40))) == {"admitted"}
    assert 429 in statuses(cluster, f"/{namespace}/")
