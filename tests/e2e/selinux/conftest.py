import json

import pytest

from kubectl_secaudit.cli.main import run
from tests.builders import (
    claim,
    csi,
    csi_driver,
    volume,
)
from tests.e2e.selinux.scenes import (
    bind,
)


@pytest.fixture
def check(capsys):
    """Run `selinux -o json` in this process. The report gains `code`, the exit code."""

    def run_check(*arguments, kubeconfig=None, node_selinux="on"):
        connection = ["--kubeconfig", str(kubeconfig)] if kubeconfig else []
        flags = ["-o", "json", f"--node-selinux={node_selinux}", *connection]
        code = run(["selinux", *map(str, arguments), *flags])
        captured = capsys.readouterr()
        assert captured.out, captured.err
        return json.loads(captured.out) | {"code": code}

    return run_check


@pytest.fixture
def files(tmp_path):
    """Save objects, and give the flags that read them."""

    def save(*objects):
        path = tmp_path / "input.json"
        path.write_text("\n".join(map(json.dumps, objects)))
        return "-f", path

    return save


@pytest.fixture
def offline(check, files):
    """Check objects offline. By default the claim `data` is a CephFS volume."""

    def run_offline(*objects, storage=None, flags=(), **options):
        if storage is None:
            storage = [csi_driver(), volume("pv", csi("vol-1")), claim(volumeName="pv")]
        return check("--offline", *files(*storage, *objects), *flags, **options)

    return run_offline


@pytest.fixture
def live(cluster, namespace, check):
    """Check the test's namespace on the shared cluster, where CephFS mounts with a context."""
    cluster.apply(csi_driver())

    def run_live(*arguments, kubeconfig=None, **options):
        kubeconfig = kubeconfig or cluster.kubeconfig
        return check(*arguments, "-n", namespace, kubeconfig=kubeconfig, **options)

    return run_live


@pytest.fixture
def add(cluster, namespace):
    """Create objects beside a bound claim, `data`."""
    bind(cluster, namespace)
    return lambda *objects: [cluster.create(obj, namespace) for obj in objects]
