"""With -f and --running, policies check the file as well as the pods that run."""

import pytest

from tests.builders import ENFORCE, PRIVILEGED, deployment, manifest
from tests.e2e.mutators import inject_agent
from tests.e2e.results import levels, only_workload

FLAGS = ("--running", "--policy-pack", "baseline")
FAILS = (1, ["mandatory baseline/privileged"])


@pytest.fixture
def running(cluster, namespace):
    cluster.apply(deployment(replicas=1), namespace)
    cluster.pods(namespace, "app=web")


def verdict(result):
    return result.code, levels(only_workload(result))


def test_a_privileged_file_fails_though_its_running_pods_pass(audit, running):
    assert verdict(audit(deployment(), *FLAGS)) == (0, [])
    assert verdict(audit(deployment(app=PRIVILEGED), *FLAGS)) == FAILS


def test_what_admission_would_add_to_the_file_fails(audit, running, webhooks):
    webhooks.mutating("injector", inject_agent)
    assert verdict(audit(deployment(), *FLAGS)) == FAILS


def test_privileged_running_pods_fail_though_the_file_passes(audit, cluster, namespace):
    cluster.apply(deployment(replicas=1, app=PRIVILEGED), namespace)
    cluster.pods(namespace, "app=web")
    assert verdict(audit(deployment(), *FLAGS)) == FAILS


def test_a_file_whose_pod_is_denied_still_lists_its_violations(audit, running, cluster, namespace):
    labels = {"metadata": {"labels": {ENFORCE: "baseline"}}}
    cluster.patch(f"/api/v1/namespaces/{namespace}", labels)
    assert verdict(audit(deployment(app=PRIVILEGED), *FLAGS)) == FAILS


def test_a_viewer_gets_the_file_checked_as_written(audit, running, cluster, namespace):
    viewer = cluster.user(namespace, role="view").kubeconfig
    assert verdict(audit(deployment(app=PRIVILEGED), *FLAGS, kubeconfig=viewer)) == FAILS
    assert verdict(audit(deployment(), *FLAGS, kubeconfig=viewer)) == (0, [])


def test_the_file_of_a_bare_pod_is_checked(audit, cluster, namespace):
    def bare_pod(**options):
        return manifest("v1", "Pod", "web", spec=deployment(**options)["spec"]["template"]["spec"])

    cluster.create(bare_pod(), namespace)
    assert verdict(audit(bare_pod(), *FLAGS)) == (0, [])
    assert verdict(audit(bare_pod(app=PRIVILEGED), *FLAGS)) == FAILS
