"""When a file updates a live workload, its old pods may meet its new ones."""

from tests.builders import (
    mounting,
    mounting_container,
    pod,
    workload,
)
from tests.e2e.selinux.scenes import (
    A,
    B,
    conflicts,
    pairs,
)

NO_SURGE = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}


def test_old_and_new_pods_meet_as_the_strategy_allows(cluster, namespace, add, live, files):
    add(workload("Deployment", "web", pod=mounting(A)))
    cluster.pods(namespace)

    def planned(level, **fields):
        return live(*files(workload("Deployment", "web", pod=mounting(level), **fields)))

    rolling = planned(B)
    assert pairs(rolling, "mount") == pairs(rolling, "relabel") == {"web-web"}
    assert "Recreate" in rolling["conflicts"][0]["fix"]["edits"][0]["instruction"]
    assert planned(B, strategy=NO_SURGE, replicas=2)["code"] == 1
    assert planned(B, strategy=NO_SURGE)["code"] == 0
    assert planned(B, strategy={"type": "Recreate"}, replicas=2)["code"] == 0
    assert planned(A)["code"] == 0


def test_an_update_meets_its_old_pod_when_levels_are_random(cluster, namespace, add, live, files):
    def web(image="app:1", **fields):
        app = mounting_container() | {"image": image, "ports": [{"containerPort": 80}]}
        app["resources"] = {"limits": {"cpu": 0.5, "memory": "1024Mi"}}
        return workload("Deployment", "web", pod=mounting(containers=[app]), **fields)

    add(web())
    cluster.pods(namespace)
    assert live()["code"] == live(*files(web()))["code"] == 0
    (conflict,) = live(*files(web("app:2")))["conflicts"]
    assert (conflict["type"], conflict["pairs"]) == ("relabel", [[0, 0]])
    assert "new pods start while the old ones still run" in conflict["message"]
    assert live(*files(web("app:2", strategy={"type": "Recreate"})))["code"] == 0


def test_a_planned_fix_replaces_the_pods_that_conflict(cluster, namespace, add, live, files):
    add(workload("Deployment", "web", pod=mounting(B)), pod("db", **mounting(A)))
    cluster.pods(namespace, at_least=2)
    assert (
        live(*files(workload("Deployment", "web", pod=mounting(A), strategy={"type": "Recreate"})))[
            "code"
        ]
        == 0
    )


def test_old_and_new_daemons_share_a_node_only_with_a_surge(cluster, namespace, add, live, files):
    add(workload("DaemonSet", "agent", pod=mounting(A)))
    cluster.pods(namespace)
    surge = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    assert not conflicts(live(*files(workload("DaemonSet", "agent", pod=mounting(B)))), "mount")
    surging = workload("DaemonSet", "agent", pod=mounting(B), updateStrategy=surge)
    assert conflicts(live(*files(surging)), "mount")
