"""Webhooks that treat one pod of a StatefulSet or an Indexed Job differently from the others."""

import pytest

from tests.builders import container, workload
from tests.e2e.mutators import annotate, inject_agent
from tests.e2e.results import assumed, changes, levels, only, only_workload

AGENT = "spec.containers[agent]"
DB = workload("StatefulSet", "db", replicas=3, podManagementPolicy="Parallel")


def only_the_primary(pod, request):
    if pod["metadata"].get("name") == "db-0":
        inject_agent(pod, request)


@pytest.mark.parametrize("flag", ["--replay=all", "--audit-log"])
def test_the_real_name_is_tried_by_replay_or_from_the_log(
    cluster, namespace, webhooks, diff, secaudit, flag
):
    flag = f"{flag}={cluster.audit_log}" if flag == "--audit-log" else flag
    cluster.apply(DB, namespace)
    cluster.pods(namespace, at_least=3)
    hook = webhooks.mutating("primary", only_the_primary)
    assert assumed(only_workload(diff())) == ["name-taken"]
    found = only_workload(diff(flag))
    change = only(found["changes"])
    assert (change["path"], change["pods"], assumed(found)) == (AGENT, ["db-0"], [])
    assert change["source"]["name"] == hook.name
    words = ("audit", "-n", namespace, "--policy-pack", "baseline", "-o", "json", flag)
    assert levels(only_workload(secaudit.in_process(*words))) == ["mandatory baseline/privileged"]


def test_the_pod_that_is_shown_is_the_one_with_the_real_name(cluster, namespace, webhooks, diff):
    cluster.apply(DB, namespace)
    cluster.pods(namespace, at_least=3)
    webhooks.mutating("primary", only_the_primary)
    pod = only_workload(diff("--replay=all", "--show-pod"))["admittedPod"]
    assert pod["metadata"]["name"] == "db-0"
    assert [each["name"] for each in pod["spec"]["containers"]] == ["app", "agent"]


def test_the_token_volume_of_the_logged_request_is_no_change(cluster, namespace, webhooks, diff):
    cluster.apply(DB, namespace)
    cluster.pods(namespace, at_least=3)
    # This patch writes the author's container again, with its mount of the randomly named volume.
    webhooks.mutating("mesh", lambda pod, _: pod["spec"]["containers"].insert(0, container("mesh")))
    found = only_workload(diff(f"--audit-log={cluster.audit_log}"))
    assert list(changes(found)) == ["spec.containers[mesh]"]


@pytest.mark.parametrize(
    ("mutate", "expected"), [(annotate("a"), []), (only_the_primary, ["name-taken"])]
)
def test_a_live_pod_that_agrees_lifts_the_doubt(
    cluster, namespace, webhooks, diff, mutate, expected
):
    webhooks.mutating("mesh", mutate)
    cluster.apply(DB, namespace)
    cluster.pods(namespace, at_least=3)
    assert assumed(only_workload(diff())) == expected


@pytest.mark.parametrize(
    ("obj", "match", "name"),
    [
        (DB, {"objectSelector": {"matchLabels": {"apps.kubernetes.io/pod-index": "1"}}}, "db-1"),
        (
            DB,
            {"objectSelector": {"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-2"}}},
            "db-2",
        ),
        (DB, {"matchConditions": [{"name": "a", "expression": "request.name == 'db-2'"}]}, "db-2"),
        (
            DB,
            {"matchConditions": [{"name": "a", "expression": "!request.name.endsWith('-0')"}]},
            "db-1",
        ),
        (
            workload("Job", completionMode="Indexed", completions=4),
            {"objectSelector": {"matchLabels": {"batch.kubernetes.io/job-completion-index": "3"}}},
            "web-3",
        ),
    ],
)
def test_each_ordinal_that_a_webhook_names_is_tried(webhooks, diff, obj, match, name):
    webhooks.mutating("one", inject_agent, **match)
    found = only_workload(diff(obj))
    assert (changes(found)[AGENT]["pods"], assumed(found)) == ([name], [])


def test_a_live_pod_says_nothing_of_a_webhook_that_joined_later(cluster, namespace, webhooks, diff):
    webhooks.mutating("mesh", annotate("a"), configuration=namespace)
    cluster.apply(DB, namespace)
    cluster.pods(namespace, at_least=3)
    webhooks.mutating("primary", only_the_primary, configuration=namespace)
    assert assumed(only_workload(diff())) == ["name-taken"]
