"""The sandbox judges everything else, so its own promises are tested too."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox import audit
from tests.sandbox.api import ApiFailure
from tests.sandbox.cluster import Sandbox, manifest, rule
from tests.sandbox.processes import wait_for
from tests.sandbox.webhooks import Deny, Raw, Response, creating

POD = manifest("v1", "Pod", "web", spec={"containers": [{"name": "app", "image": "app"}]})


def label(key):
    return lambda pod, _: pod["metadata"].setdefault("labels", {}).update({key: "yes"})


def labels_after_admission(cluster, namespace):
    return set(cluster.create(POD, namespace, dry_run=True)["metadata"].get("labels", {}))


@pytest.mark.scenario
def test_controllers_make_pods(cluster, namespace):
    template = {"metadata": {"labels": {"app": "agent"}}, "spec": POD["spec"]}
    spec = {"selector": {"matchLabels": {"app": "agent"}}, "template": template}
    cluster.apply(manifest("apps/v1", "DaemonSet", "agent", spec=spec), namespace)
    assert cluster.pods(namespace)[0]["metadata"]["generateName"] == "agent-"


def test_a_webhook_acts_from_registration_to_removal_in_its_namespace(cluster, namespace, webhooks):
    for _ in range(5):
        hook = webhooks.mutating("labeller", label("seen"))
        assert labels_after_admission(cluster, namespace) == {"seen"}
        assert labels_after_admission(cluster, "default") == set()
        webhooks.remove(hook)
        assert labels_after_admission(cluster, namespace) == set()
        assert len(hook.calls) == 1


def test_waiting_for_a_webhook_records_no_call(webhooks):
    hook = webhooks.mutating("maps", rules=creating("configmaps"), namespaceSelector={})
    webhooks.validating("other")
    assert hook.calls == []


def test_webhooks_run_in_the_order_of_registration(cluster, namespace, webhooks):
    webhooks.mutating("z", label("first"))
    second = webhooks.mutating("a")
    labels_after_admission(cluster, namespace)
    assert second.calls[0].request["object"]["metadata"]["labels"] == {"first": "yes"}


def deny(*_):
    raise Deny("not today")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"function": deny}, "not today"),
        ({"function": lambda *_: Response(allowed=False)}, "without explanation"),
        ({"down": True}, "connection refused"),
        ({"raw": lambda call: Raw("<html>")}, "failed calling webhook"),
    ],
)
def test_ways_for_a_webhook_to_refuse(cluster, namespace, webhooks, options, words):
    webhooks.validating("gate", **options)
    with pytest.raises(ApiFailure, match=words):
        labels_after_admission(cluster, namespace)


@pytest.mark.scenario
def test_a_user_has_only_the_rights_given(cluster, namespace):
    user = cluster.user(namespace, role="view", rules=[rule("create", "pods")])

    def may(*words):
        return cluster.kubectl("auth", "can-i", *words, kubeconfig=user.kubeconfig, check=False)

    assert may("create", "pods").out == may("list", "deployments").out == "yes\n"
    assert may("create", "pods", "-n", "default").out == "no\n"


@pytest.mark.parametrize(
    ("verb", "uri", "target", "persists"),
    [
        ("list", "/pods", {"resource": "pods"}, False),
        ("create", "/pods?dryRun=All", {"resource": "pods"}, False),
        ("create", "/pods?fieldManager=dryRun=All", {"resource": "pods"}, True),
        ("create", "/pods", {"resource": "pods"}, True),
        ("patch", "/pods/a?dryRun=All", {"resource": "pods"}, False),
        ("patch", "/pods/a", {"resource": "pods"}, True),
        ("patch", "/proxy?dryRun=All", {"resource": "services", "subresource": "proxy"}, True),
        ("delete", "/pods/a?dryRun=All", {"resource": "pods"}, True),
        ("deletecollection", "/pods?dryRun=All", {"resource": "pods"}, True),
        ("create", "/eviction?dryRun=All", {"resource": "pods", "subresource": "eviction"}, True),
        ("delete", "/pods/a", {"resource": "pods"}, True),
        ("get", "/pods/a/exec", {"resource": "pods", "subresource": "exec"}, True),
        ("create", "/proxy", {"resource": "services", "subresource": "proxy"}, False),
        ("create", "/proxy?dryRun=All", {"resource": "nodes", "subresource": "proxy"}, True),
        ("create", "/", {"resource": "subjectaccessreviews", "apiGroup": "example.com"}, True),
    ],
)
def test_which_requests_could_persist(verb, uri, target, persists):
    assert audit.could_persist({"verb": verb, "requestURI": uri, "objectRef": target}) is persists


@pytest.mark.slow
def test_a_write_under_the_plugins_name_fails_the_teardown():
    sandbox = Sandbox(controllers=()).__enter__()
    headers = {"User-Agent": "kubectl-secaudit/0", "Authorization": f"Bearer {sandbox.token}"}
    sandbox.request("POST", "/api/v1/namespaces/default/pods", POD, headers=headers)
    wait_for(sandbox.plugin_requests)
    with pytest.raises(AssertionError, match="create /api/v1/namespaces/default/pods"):
        sandbox.stop()
    assert not sandbox.folder.exists()


@pytest.mark.slow
def test_a_restart_keeps_the_data_and_changes_the_gates(new_cluster):
    cluster = new_cluster()
    namespace = cluster.make_namespace()
    cluster.restart(gates={"APIResponseCompression": False})
    assert cluster.exists(f"/api/v1/namespaces/{namespace}")
    for metrics in (cluster.request("GET", "/metrics").text, cluster.controller_metrics()):
        assert 'feature_enabled{name="APIResponseCompression",stage="BETA"} 0' in metrics


OWNER = """
import time
from tests.sandbox.processes import Processes
processes = Processes()
processes.start("server", ["/bin/sleep", "600"], lambda: True)
print(processes.running["server"].pid, processes.folder, flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_servers_and_files_go_with_their_owner(ending, pytestconfig):
    command = [sys.executable, "-c", OWNER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as owner:
        pid, folder = owner.stdout.readline().decode().split()
        owner.send_signal(ending)
    wait_for(lambda: not os.path.exists(folder), "the folder to go")
    # A process that nobody has waited for yet is still listed, with no program.
    assert not Path(f"/proc/{pid}/exe").exists()


@pytest.mark.netns
def test_a_service_webhook_answers_the_server_and_its_proxy(cluster, namespace, webhooks):
    hook = webhooks.mutating("labeller", label("seen"), service=True)
    assert labels_after_admission(cluster, namespace) == {"seen"}
    proxy = "/api/v1/namespaces/{namespace}/services/https:{name}:443/proxy{path}"
    reply = cluster.request(
        "POST", proxy.format(**hook.client_config["service"]), hook.calls[0].review
    )
    assert reply.json["response"]["patchType"] == "JSONPatch"


@pytest.mark.parametrize("service", [False, pytest.param(True, marks=pytest.mark.netns)])
def test_the_old_webhook_loses_only_newer_fields(cluster, namespace, old_webhook, service):
    context = {"appArmorProfile": {"type": "Unconfined"}, "runAsUser": 7}
    pod = POD | {"spec": POD["spec"] | {"securityContext": context}}
    assert cluster.create(pod, namespace, dry_run=True)["spec"]["securityContext"] == context
    old_webhook(service=service)
    admitted = cluster.create(pod, namespace, dry_run=True)
    assert admitted["spec"]["securityContext"] == {"runAsUser": 7}


@pytest.mark.parametrize("arguments", [["diff", "-f", "-"], ["diff", "--no-such-flag"]])
def test_a_run_in_process_equals_a_real_one(cluster, secaudit, arguments):
    assert secaudit.in_process(*arguments, stdin=POD) == secaudit(*arguments, stdin=POD)


def test_the_audit_log_recognises_the_plugin(cluster, namespace, secaudit):
    """Under another user agent, the plugin would escape the check at teardown."""
    user = cluster.user(role="cluster-admin")
    secaudit("diff", "-f", "-", "-n", namespace, stdin=POD, kubeconfig=user.kubeconfig)

    def once_a_pod_was_sent():
        log = audit.read_events(cluster.audit_log)
        own = [event for event in log if event["user"].get("username") == user.name]
        return any("/pods?" in event["requestURI"] for event in own) and own

    assert all(map(audit.from_plugin, wait_for(once_a_pod_was_sent)))
