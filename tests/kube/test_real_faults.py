"""Faults that the API server makes by itself, with no proxy's help."""

import threading
import time

import pytest

from kubectl_secaudit.kube import cluster as cluster_module
from tests.kube.scenes import CONFIG_MAPS, POD, deployment, failure, outcome
from tests.sandbox.cluster import manifest
from tests.sandbox.commands import Secaudit
from tests.sandbox.webhooks import Webhooks

FLOW_CONTROL = "flowcontrol.apiserver.k8s.io/v1"


def statuses(cluster, path=""):
    events = cluster.plugin_requests()
    return [each["responseStatus"]["code"] for each in events if path in each["requestURI"]]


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


@pytest.mark.slow
def test_an_expired_continue_token_loses_and_repeats_nothing(new_cluster, client, monkeypatch):
    flags = ["--etcd-compaction-interval=300ms", "--watch-cache=false"]
    own = new_cluster(flags=flags, controllers=())
    names = [f"map-{index}" for index in range(6)]
    for name in names:
        own.create(manifest("v1", "ConfigMap", name))
    monkeypatch.setattr(cluster_module, "_PAGE_SIZE", 2)
    items = client(own.kubeconfig).list(CONFIG_MAPS, "default")
    first = next(items)
    path = "/api/v1/namespaces/default/configmaps?limit=2"
    token = own.get(path)["metadata"]["continue"]
    own.wait_for(lambda: own.request("GET", f"{path}&continue={token}", check=False).status == 410)
    assert [item["metadata"]["name"] for item in (first, *items)] == names
    own.wait_for(lambda: 410 in statuses(own))


@pytest.mark.slow
def test_an_aggregated_api_that_is_down_is_unknown_and_harms_nothing_else(new_cluster, client):
    own = new_cluster(controllers=())
    spec = {
        "group": "down.example.com",
        "version": "v1",
        "service": {"namespace": "default", "name": "absent"},
        "groupPriorityMinimum": 20000,
        "versionPriority": 1,
    }
    own.create(
        manifest("apiregistration.k8s.io/v1", "APIService", "v1.down.example.com", spec=spec)
    )
    own.wait_for(lambda: client(own.kubeconfig).serves_group("down.example.com"))
    connection = client(own.kubeconfig)
    assert "is not available" in str(failure(connection.served, "down.example.com", "things"))
    assert "Cannot tell" in str(failure(connection.resolve, "things"))
    assert connection.served("apps", "deployments").kind == "Deployment"
    assert connection.served("absent.example.com", "things") is None
    assert Secaudit(own.kubeconfig)("diff", "-f", "-", stdin=POD).code == 0


@pytest.mark.slow
@pytest.mark.parametrize("comes_back", [False, True])
def test_the_server_is_killed_in_mid_run(new_cluster, comes_back):
    own = new_cluster(controllers=())
    for index in range(200):
        own.create(deployment(f"web-{index:03}"))

    def kill():
        own.stop_apiserver()
        if comes_back:
            own.start_apiserver()

    killer = threading.Thread(target=kill)

    def kill_at_the_fiftieth(pod, _request):
        if pod["metadata"].get("labels", {}).get("app") == "web-050" and killer.ident is None:
            killer.start()
            time.sleep(1)

    with Webhooks(own) as webhooks:
        webhooks.validating("killer", kill_at_the_fiftieth)
        result = Secaudit(own.kubeconfig)("diff", "-o", "json", "--concurrency=2")
        killer.join()
    workloads = result.json["workloads"]
    unchecked = [each for each in workloads if each["status"] != "admitted"]
    assert len(workloads) == 200
    assert len(unchecked) < 160
    assert unchecked or comes_back
    assert {each["status"] for each in unchecked} <= {"unchecked"}
    assert result.code == (2 if unchecked else 0)
    if not comes_back:
        assert {each["reasonCode"] for each in unchecked} == {"unreachable"}
