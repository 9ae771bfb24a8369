"""Ctrl-C and SIGTERM end a run that is stuck, and everything that it started."""

import signal
import subprocess

import pytest

from tests.builders import deployment
from tests.kube.scenes import exec_user, is_running
from tests.sandbox import faulty_proxy as faults
from tests.sandbox.faulty_proxy import is_dry_run

pytestmark = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])


def interrupt(cluster, secaudit, kubeconfig, number, is_stuck):
    """Signal a run that would otherwise wait for ever."""
    command = [secaudit.program, "diff", "--request-timeout=0"]
    environment = secaudit.environment(kubeconfig)
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        try:
            cluster.wait_for(is_stuck)
            process.send_signal(number)
            assert process.communicate(timeout=5)[1] == b""
        finally:
            process.kill()
    assert process.returncode == 128 + number


def test_a_signal_ends_stalled_requests(cluster, secaudit, proxy, namespace, number):
    cluster.create(deployment("web"), namespace)
    proxy.fail(faults.stall, when=is_dry_run)
    config = proxy.kubeconfig(namespace=namespace)
    interrupt(cluster, secaudit, config, number, lambda: any(map(is_dry_run, proxy.requests)))


def test_a_signal_ends_a_credential_plugin_and_its_children(cluster, secaudit, tmp_path, number):
    pid = tmp_path / "pid"
    user = exec_user(tmp_path, script=f"sleep 600 & echo $! > {pid}; wait")
    config = cluster.write_kubeconfig(user=user)
    interrupt(cluster, secaudit, config, number, lambda: pid.exists() and pid.read_text())
    cluster.wait_for(lambda: not is_running(int(pid.read_text())))
